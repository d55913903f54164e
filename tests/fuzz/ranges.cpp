#include "fuzz/targets.h"
#include "quantize/ranges_file.h"

namespace octavo::fuzz {

void fuzz_ranges(std::string_view bytes) { parse_ranges(to_json(parse_ranges(bytes, "ranges")), "export"); }

}  // namespace octavo::fuzz
