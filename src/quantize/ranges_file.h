// Ranges as other tools write them. The format is told by the content, never by the file's name.
#pragma once

#include "quantize/grid.h"

namespace octavo {

struct RangeEntry {
  Range range;                       // Of all channels together, if there are several.
  std::vector<double> channel_amax;  // Of weights; may be empty.
  // If not empty, `channel_amax` is of the weights that this node multiplies, whatever the entry's name.
  std::string layer;
  bool folded = false;  // Those weights once BatchNormalization and other constants are folded into them.
};

struct RangesFile {
  std::map<std::string, RangeEntry> entries;
  // For the tensors listed here, just these nodes read them rounded. "" stands for the graph's output.
  std::map<std::string, std::vector<std::string>> readers;
};

// The JSON key of RangesFile::readers.
constexpr const char* kReadersKey = "octavo:readers";

// `source` names the bytes in messages.
RangesFile parse_ranges(std::string_view bytes, const std::string& source);

std::string to_json(const RangesFile& file);

// The parts of parse_ranges(), which names the file in their refusals.
RangesFile parse_json_ranges(std::string_view text);
Range symmetric_range(const std::string& name, double amax);

}  // namespace octavo
