// A layer's steps, translated into the calls of loops.h. Each call fills a *slot*, an array that is reused as
// soon as its value has been read for the last time.
#pragma once

#include "backends/cpu/direct/loops.h"
#include "plan/layer.h"

namespace octavo::cpu {

struct Source {
  enum class Kind {
    kMain,  // The main result. If it has to be loaded, that is into slot 0.
    kSlot,
    kConstant,
  };
  Kind kind = Kind::kMain;
  int index = 0;
};

struct Operation {
  enum class Kind { kApply, kSilu, kLoad };
  Kind kind = Kind::kApply;
  std::array<Source, 3> arguments{};
  int slot = 0;
  Fn fn = Fn::kAdd;
  float alpha = 0, beta = 0;
  // Of a load, which combines with arguments[0].
  int input = kNone;
  Decoding decoding;
  Combine combine = Combine::kNone;
};

struct Program {
  std::vector<Operation> operations;
  std::vector<std::array<float, kMaxLanes>> constants;
  int slots = 1;
  // For each output.
  std::vector<Source> results;  // Never a constant.
  std::vector<Encoding> encodings;
};

// What the stores take, once a final clip has moved into them.
struct Stores {
  std::vector<int> values;
  std::vector<Encoding> encodings;
};
Stores stores_of(const Layer& layer);

Program translate_steps(const Layer& layer);

Decoding decoding_of(const Operand& operand);
Encoding encoding_of(const Operand& output, float low = -INFINITY, float high = INFINITY);

}  // namespace octavo::cpu
