#include "prof/Cost/CostDB.h"
#include "prof/Support/Error.h"

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sstream>

namespace mlir::prof {
namespace {

class CostDBTest : public testing::Test {
protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string getPath(const std::string &name) const {
    return folder + "/" + name;
  }
  CostDB open(const std::string &name = "costs.db") const {
    return {getPath(name), CostDB::Access::Create};
  }
  void write(const std::string &name, const std::string &text) const {
    std::ofstream(getPath(name), std::ios::binary) << text;
  }
  std::string getExport(const std::string &name = "costs.db") const {
    std::ostringstream text;
    open(name).exportText(text);
    return text.str();
  }
  void expectRejected(const std::string &name, const std::string &cause) const {
    try {
      CostDB db(getPath(name), CostDB::Access::Existing);
      ADD_FAILURE() << name << " was accepted";
    } catch (const Error &error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, error.what());
    }
  }
  static CostRecord makeRecord(const std::string &kernel, double timeUs,
                               int samples = 8, bool noisy = false,
                               double fraction = 1) {
    return {.key = {.id = kernel,
                    .kind = KernelKind::Reduce,
                    .fusedOps = {"mulf", "reduce"},
                    .operandType = "f32",
                    .flops = int64_t{1} << 40,
                    .bytes = 64},
            .settings = "isolated",
            .summary = "a \"map\"",
            .timing = {timeUs, 0.01, samples, noisy},
            .fraction = fraction,
            .computeType = "f32"};
  }

  std::string folder = testing::TempDir() + "prof-XXXXXX";
  Environment cpu{"box", "cpu", "Model 1", 2, {{"onednn", "2.6"}}};
};

TEST_F(CostDBTest, StoreReplacesAndPersists) {
  open().store(cpu, makeRecord("k", 1));
  open().store(cpu, makeRecord("k", 2));
  std::vector<CostRecord> records = open().getRecords(cpu, {"k"});
  ASSERT_EQ(records.size(), 1U);
  EXPECT_EQ(records[0].timing.medianUs, 2);
  EXPECT_EQ(records[0].key.flops, int64_t{1} << 40);
}

TEST_F(CostDBTest, GeneratedCodeHasItsOwnTimes) {
  CostRecord generated = makeRecord("k", 50);
  generated.key.isGenerated = true;
  open().store(cpu, {makeRecord("k", 1), generated});
  write("costs.txt", getExport());
  for (const char *name : {"costs.db", "costs.txt"}) {
    EXPECT_EQ(open(name).getRecords(cpu, {"k"}).at(0).timing.medianUs, 1);
    CostRecord read = open(name).getRecords(cpu, generated.key).at(0);
    EXPECT_EQ(read.timing.medianUs, 50);
    EXPECT_EQ(read.key.kind, KernelKind::Reduce);
    EXPECT_EQ(read.key.fusedOps, generated.key.fusedOps);
  }
}

TEST_F(CostDBTest, AnotherLibraryVersionHasItsOwnTimes) {
  open().store(cpu, makeRecord("k", 1));
  Environment upgraded = cpu;
  upgraded.libraries["onednn"] = "3.0";
  EXPECT_TRUE(open().getRecords(upgraded, {"k"}).empty());
  EXPECT_EQ(open().getEnvironments(), std::vector{cpu});
}

TEST_F(CostDBTest, MergeKeepsTheBetterRecord) {
  CostDB own = open(), other = open("other.db");
  own.store(cpu, makeRecord("1 whole", 1, 32, false, 0.5));
  other.store(cpu, makeRecord("1 whole", 2, 8, true));
  own.store(cpu, makeRecord("2 quiet", 1, 8));
  other.store(cpu, makeRecord("2 quiet", 2, 32, true));
  own.store(cpu, makeRecord("3 more samples", 1, 8));
  other.store(cpu, makeRecord("3 more samples", 2, 16));
  other.store(cpu, makeRecord("4 new", 2));

  EXPECT_EQ(own.merge(other), 3);
  std::vector<double> times;
  for (const CostRecord &record : own.getRecords(cpu))
    times.push_back(record.timing.medianUs);
  EXPECT_EQ(times, (std::vector<double>{2, 1, 2, 2}));
  EXPECT_EQ(own.merge(other), 0);
}

TEST_F(CostDBTest, PruneRemovesOnlyUnusedRecords) {
  constexpr int64_t kDay = 86'400;
  CostDB db = open();
  db.store(cpu, makeRecord("k", 1));
  EXPECT_EQ(db.prune(std::time(nullptr) - kDay), 0);
  EXPECT_EQ(db.prune(std::time(nullptr) + kDay), 1);
  EXPECT_TRUE(db.getEnvironments().empty());
}

TEST_F(CostDBTest, ExportIgnoresInsertionOrderAndReadsBackExactly) {
  for (const char *kernel : {"a", "b"})
    open().store(cpu, makeRecord(kernel, 1.0 / 3));
  for (const char *kernel : {"b", "a"})
    open("reversed.db").store(cpu, makeRecord(kernel, 1.0 / 3));
  EXPECT_EQ(getExport("reversed.db"), getExport());

  write("costs.txt", getExport());
  EXPECT_TRUE(open("costs.txt").isText());
  EXPECT_EQ(open("costs.txt").getRecords(cpu).at(1).timing.medianUs, 1.0 / 3);
  EXPECT_EQ(getExport("costs.txt"), getExport());
}

TEST_F(CostDBTest, ReadsTextSavedOnWindows) {
  open().store(cpu, makeRecord("k", 1));
  std::string text = "\xef\xbb\xbf";
  for (char c : getExport())
    text += c == '\n' ? "\r\n" : std::string(1, c);
  write("costs.txt", text);
  EXPECT_EQ(getExport("costs.txt"), getExport());
}

TEST_F(CostDBTest, RejectsNewerVersions) {
  write("costs.txt", R"({"format": "prof-costs", "version": 99})");
  expectRejected("costs.txt", "format version 99");

  open();
  sqlite3 *raw = nullptr;
  ASSERT_EQ(sqlite3_open(getPath("costs.db").c_str(), &raw), SQLITE_OK);
  sqlite3_exec(raw, "PRAGMA user_version = 99", nullptr, nullptr, nullptr);
  sqlite3_close(raw);
  expectRejected("costs.db", "format version 99");
}

TEST_F(CostDBTest, NamesWhatIsWrongWithAFile) {
  expectRejected("missing.db", "does not exist");
  write("notes.txt", "hello\n");
  expectRejected("notes.txt", "neither a cost database");
  open().store(cpu, makeRecord("k", 1));
  write("cut.txt", getExport() + R"({"kernel": "cut sh)");
  expectRejected("cut.txt", "cut.txt:4: cannot read");
}

} // namespace
} // namespace mlir::prof
