#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>

#include "data/scratch_folder.h"
#include "engine/container.h"
#include "engine/manifest.h"
#include "engine/model_file.h"
#include "engine/timing_file.h"
#include "engine/tiny_model.h"
#include "octavo/octavo.h"

namespace octavo {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr FileKind kKind{"OCTAVO-X", 1, 2, "sample", "make another"};

std::string stored(const FileKind& kind, const std::vector<std::string_view>& sections) {
  const ScratchFolder folder;
  write_container(folder / "file", kind, sections);
  return std::string(read_file(folder / "file", "sample").bytes);
}

TEST(Container, GivesBackAlignedSections) {
  const std::string big(130, 'x');
  const std::vector<std::string_view> sections{"first", "", big};
  const std::string bytes = stored(kKind, sections);
  EXPECT_EQ(bytes.size(), container_bytes(sections));
  const std::vector<Blob> read = read_container({bytes}, kKind, "file");
  ASSERT_EQ(read.size(), sections.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].bytes, sections[i]);
    EXPECT_EQ((read[i].bytes.data() - bytes.data()) % 64, 0);
  }
}

TEST(Container, DetectsEveryChangedBitAndEveryOtherLength) {
  const std::string bytes = stored(kKind, {"first", "second"});
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(read_container({std::string_view(bytes).substr(0, at)}, kKind, "file"), InputError) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = bytes;
      changed[at] ^= 1 << bit;
      EXPECT_THROW(read_container({changed}, kKind, "file"), InputError) << at << " bit " << bit;
    }
  }
  EXPECT_THROW(read_container(make_blob(bytes + '\0'), kKind, "file"), InputError);
}

TEST(EngineFile, NoneLoadsWithAChangedMissingOrAddedByte) {
  const LoadOptions cpu{.device = "cpu", .threads = 1};
  const std::string bytes = to_bytes(build_from_bytes(tiny_model(), {cpu}));
  EXPECT_EQ(to_bytes(load_from_bytes(bytes, cpu)), bytes);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1 << at % 8;
    for (const std::string& damaged :
         {changed, bytes.substr(0, at), std::string(bytes).insert(at + 1, 1, '\0')})
      EXPECT_THROW(load_from_bytes(damaged, cpu), InputError) << at;
  }
}

TEST(FileWriterDeathTest, AKillInMidWriteLeavesTheOldFileAndNoPile) {
  const ScratchFolder folder;
  write_file(folder / "engine", "old", "engine");
  const auto write_half = [&] {
    FileWriter file(folder / "engine", "engine");
    file.write("half of the new");
    (void)std::raise(SIGKILL);
  };
  for (int turn = 0; turn < 3; ++turn) EXPECT_EXIT(write_half(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(folder / "engine", "engine").bytes, "old");
  EXPECT_LE(folder.entries(), 2);  // Where files must have names, the last kill's is still there.
}

TEST(ModelFile, AFullDiskLeavesBothTheModelAndItsWeights) {
  const ScratchFolder folder;
  write_file(folder / "m", "model", "model");
  write_file(folder / "m.data", "weights", "weights");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{4096, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  // First the weights do not fit, and then the model.
  for (const int64_t count : {2000, 500}) {
    Graph graph;
    graph.add_output(graph.add_constant(std::string(2500 - count, 'w'), Tensor(DType::kFloat32, {count})));
    graph.add_input(std::string(2500 - count, 'x'), DType::kFloat32, {});
    std::string cause;
    setrlimit(RLIMIT_FSIZE, &full);
    try {
      write_split_model(graph, folder / "m", {});
    } catch (const Error& error) {
      cause = error.cause();
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_THAT(cause, HasSubstr(count == 2000 ? "m.data': File too large" : "m': File too large"));
    EXPECT_EQ(read_file(folder / "m", "model").bytes, "model");
    EXPECT_EQ(read_file(folder / "m.data", "weights").bytes, "weights");
  }
  (void)std::signal(SIGXFSZ, handler);
}

TEST(Container, NamesALaterFormat) {
  FileKind later = kKind;
  later.version = 2;
  const Blob file = make_blob(stored(later, {"a", "b"}));
  EXPECT_THAT([&] { read_container(file, kKind, "file"); }, ThrowsMessage<InputError>(HasSubstr("format 2")));
}

TEST(Manifest, KeepsNamesOfAnyBytes) {
  const std::string name("%41\xff\0\"\n\xc3\xa9%", 10);
  Manifest manifest{.built_for = "cpu", .precision = Precision::kInt8, .user_nodes = {name}};
  manifest.notes[name] = {{name}, name, Precision::kFp16, Precision::kFp32, true};
  manifest.aliases[name] = {name};
  manifest.options = {Precision::kFp16, {{name, {{0}, {2}, {3}}}}, {{name, {DType::kUInt8, true}}}, 0};

  const Manifest read = decode_manifest(encode_manifest(manifest));
  EXPECT_EQ(encode_manifest(read), encode_manifest(manifest));
  EXPECT_EQ(read.user_nodes, manifest.user_nodes);
  EXPECT_EQ(read.notes.at(name).why, name);
  EXPECT_EQ(read.notes.at(name).output_precision, Precision::kFp32);
  EXPECT_EQ(read.options.io_formats.at(name).dtype, DType::kUInt8);
  EXPECT_EQ(read.options.workspace_limit, 0);
  EXPECT_THROW(decode_manifest("{}"), InputError);
}

TEST(TimingFile, KeepsWhatAnotherBuildAddedMeanwhile) {
  const ScratchFolder folder;
  EXPECT_TRUE(read_timing_file(folder / "t").empty());
  extend_timing_file(folder / "t", {{"a", "1"}, {"b", "2"}});
  extend_timing_file(folder / "t", {{"b", "3"}, {"c", "4"}});
  EXPECT_EQ(read_timing_file(folder / "t"), (TimingCache{{"a", "1"}, {"b", "3"}, {"c", "4"}}));
}

}  // namespace
}  // namespace octavo
