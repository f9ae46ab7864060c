#include "Names.h"

#include "../Pattern.h"

namespace mlir::prof::trace {

std::optional<Activity> getCopyDirection(std::string_view name) {
  static const Pattern kCopy("(?i)^memcpy ?([hdpa](?:to|2)[hdpa])");
  std::string direction = kCopy.find(name);
  if (direction.empty())
    return std::nullopt;
  auto isHost = [](char place) { return place == 'H' || place == 'h'; };
  if (isHost(direction.front()))
    return isHost(direction.back()) ? Activity::Host : Activity::ToDevice;
  return isHost(direction.back()) ? Activity::ToHost : Activity::OnDevice;
}

bool isCollectiveKernel(std::string_view name) {
  static const Pattern kCollective(
      R"((?i)^(void )?(\w+::)*(nccl|rccl|msccl|nvshmem)|)"
      // DeepEP's exchanges; its other kernels only work out a layout.
      R"(\bdeep_ep::(\w+::)*\w*(dispatch|combine|notify|barrier)(_impl)?\b|)"
      R"(\bdeep_ep::(intranode|internode|internode_ll)::(cached_)?notify|)"
      // XLA's own, and those of PyTorch's symmetric memory and of vLLM.
      R"(\bstream_executor::gpu::(RaggedAllToAll|AllReduce|MultiGpuBarrier)|)"
      R"(\b(multimem|one_shot|two_shot)_all_(reduce|gather)|\bcross_device_reduce_\d)");
  return kCollective.matchesPart(name);
}

bool launchesKernel(std::string_view name) {
  static const Pattern kLaunch("Launch(Cooperative)?Kernel|GraphLaunch");
  return kLaunch.matchesPart(name);
}

bool isHloCollective(std::string_view text) {
  static const Pattern kCollective(
      "^(async-collective|all-reduce|all-gather|all-to-all|reduce-scatter|"
      "ragged-all-to-all|collective-|cross-replica-sum|(send|recv)(-done)?($|"
      "\\.))");
  return kCollective.matchesPart(text);
}

bool isHloContainer(std::string_view text) {
  static const Pattern kContainer(
      R"((while|While|StatelessWhile|conditional|cond|call)(\.\d+|\.clone)*)");
  return kContainer.matchesAll(text);
}

bool waitsForInput(std::string_view name) {
  static const Pattern kWait(
      R"(^enumerate\(DataLoader\)|^enumerate\(DataPipe\)|)"
      R"(^(MultiDevice)?IteratorGetNext\w*($|:[:A-Z])|:IteratorGetNext\w*$|)"
      R"(^QueueDequeue\w*$|_dataloader_next$)");
  return kWait.matchesPart(name);
}

bool soundsLikeInput(std::string_view name) {
  static const Pattern kInput(
      R"((?i)(^|[^a-z])()"
      R"((data|batch|input)[ _-]?(load(er|ing)?|fetch(ing)?|pipeline|iter(ator)?|)"
      R"(wait|stall|generator)|)"
      R"((load(ing)?|fetch(ing)?|get|next|read|wait(ing)?([ _-]?(for|on))?))"
      R"([ _-]?(next[ _-]?)?(data|batch(es)?|inputs?))($|[^a-z])|)"
      R"(^[^a-z]*(data|input|batches|loader)[^a-z]*$)");
  return kInput.matchesPart(name);
}

bool compiles(std::string_view name) {
  static const Pattern kCompile(
      R"(^backend_compile|^lower_(sharding|mesh|parallel)_|^trace_to_jaxpr|)"
      R"(^\$\w+\.py:\d+ (trace_to_jaxpr\w*|compile_or_get_cached)$|)"
      R"((Compiler|Client|Service|Cache)::(Compile|RunBackend|RunHloPasses)|)"
      R"(^PJRT_Client_Compile|^XlaCompile|^xla_compile|\(dynamo_timed\)$|)"
      R"(^_compile\.|^(dynamo|entire_frame|inductor)_compile|^nvrtcCompile)");
  return kCompile.matchesPart(name);
}

bool namesCollective(std::string_view name) {
  return name.starts_with("nccl:") || name.starts_with("gloo:") ||
         name.starts_with("c10d::") || name.starts_with("symm_mem::");
}

bool isUsersFrame(std::string_view name) {
  return !name.starts_with('<') && !name.starts_with("torch/") &&
         name.find("): ") != std::string::npos &&
         name.find("/torch/") == std::string::npos;
}

std::string getModuleKey(std::string_view name) {
  static const Pattern kName(
      R"(^(?:PjitFunction\(|JaxCompiledFunction\()?(?:p?jit[(_])?(.*?)(?:\(\d+\))?$)");
  std::string key = kName.find(name);
  std::erase_if(key, [](unsigned char c) { return !std::isalnum(c); });
  return key;
}

} // namespace mlir::prof::trace
