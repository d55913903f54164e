// Each target gives any bytes to one of Octavo's parsers. It may return or throw InputError. Anything else is
// a finding: another exception, a sanitizer's report, a hang or a huge allocation.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "octavo/error.h"

namespace octavo::fuzz {

void fuzz_arrays(std::string_view bytes);
void fuzz_engine(std::string_view bytes);
void fuzz_onnx(std::string_view bytes);
void fuzz_options(std::string_view bytes);
void fuzz_ranges(std::string_view bytes);
void fuzz_timings(std::string_view bytes);

// Whether `work` ended without a refusal.
template <class Work>
bool accepts(Work work) {
  try {
    work();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// A file of this process's own, which now holds `bytes`.
std::filesystem::path scratch_file(const std::string& name, std::string_view bytes);

// No mutation would get past a checksum. So bytes that do not start like an engine or a timing cache are
// taken as its sections, with this line between them, and are put in a sound container.
constexpr std::string_view kSectionBreak = "\n--section--\n";
std::vector<std::string_view> sections_in(std::string_view bytes);
std::string sealed(std::string_view bytes, std::string_view magic);

}  // namespace octavo::fuzz
