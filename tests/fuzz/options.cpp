// Each line is a word of a command. Nothing is opened: neither a file nor a device.
#include <algorithm>

#include "cli/trtexec/inference.h"
#include "cli/trtexec/named_list.h"
#include "cli/values.h"
#include "fuzz/targets.h"
#include "quantize/calibrators.h"
#include "runtime/device_name.h"

namespace octavo::fuzz {
namespace {

void parse_as_values(std::vector<std::string> words) {
  accepts([&] { cli::parse_shapes(words); });
  accepts([&] { cli::parse_rules("--layer-precision", words); });
  accepts([&] { cli::parse_io_formats(words); });
  words.resize(3);
  accepts([&] { cli::parse_preprocessing({words[0], words[1], words[2]}); });
  accepts([&] { cli::parse_size("--workspace", words[0]); });
  accepts([&] { cli::parse_decibels("--min-sqnr", words[0]); });
  accepts([&] { parse_calibrator(words[0]); });
  accepts([&] { parse_device_name(words[0]); });
}

void parse_as_trtexec(std::vector<std::string> words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  const cli::trtexec::Arguments arguments(pointers);
  for (const cli::trtexec::Argument& argument : arguments.all()) {
    accepts([&] {
      cli::trtexec::NamedList list(argument.name, arguments.list(argument.name));
      list.find_shape("x");
      list.check_matched({{.name = "x"}});
    });
  }
  cli::trtexec::Inference(arguments).option_lines();
  arguments.choice("--sparsity", {"disable", "enable", "force"});
}

}  // namespace

void fuzz_options(std::string_view bytes) {
  const std::vector<std::string_view> lines = cli::split(bytes.substr(0, bytes.find('\0')), '\n');
  const std::vector<std::string> words(lines.begin(), lines.end());
  words[0].starts_with('-') ? parse_as_trtexec(words) : parse_as_values(words);
}

}  // namespace octavo::fuzz
