#include "Gate.h"

#include <array>
#include <atomic>

namespace mlir::prof::worker {

static constexpr const char *kGatePtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry prof_gate(.param .u64 ticket, .param .u64 flags) {
  .reg .pred %leaves;
  .reg .u64 %ticket, %flags, %deadline, %now, %opened, %timedOut;
  ld.param.u64 %ticket, [ticket];
  ld.param.u64 %flags, [flags];
  mov.u64 %now, %globaltimer;
  add.u64 %deadline, %now, 1000000000;
poll:
  ld.volatile.u64 %opened, [%flags];
  setp.ge.u64 %leaves, %opened, %ticket;
  @%leaves ret;
  ld.volatile.u64 %timedOut, [%flags+8];
  mov.u64 %now, %globaltimer;
  setp.ge.u64 %leaves, %now, %deadline;
  setp.ne.or.u64 %leaves, %timedOut, 0, %leaves;
  @!%leaves bra poll;
  st.volatile.u64 [%flags+8], 1;
  ret;
})";

Gate::Gate(Modules &modules)
    : function(modules.getFunction(kGatePtx, "prof_gate")) {
  flags.reserve(sizeof(Flags));
}

void Gate::close() {
  if (getFlags().opened == ticket)
    launchFunction(function, {"", 1, 1, {++ticket}}, std::array{flags.get()});
}

void Gate::open() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  getFlags().opened = ticket;
}

bool Gate::takeTimeout() {
  bool timedOut = getFlags().timedOut != 0;
  getFlags().timedOut = 0;
  return timedOut;
}

} // namespace mlir::prof::worker
