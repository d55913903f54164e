// Which instructions the kernels may use. One binary serves every processor: code for a level lives in
// files of its own, compiled with that level's flags, and is reached only after asking here.
//
// The file's name picks the flags: it ends in the level's name, as *_avx2.cpp does. Such a file must not call
// an inline function or a template with external linkage (std::min, std::vector, base/numerics.h), because
// the linker could keep its copy for the whole program. Pass it plain structs, and keep its helpers in an
// unnamed namespace.
#pragma once

#include <memory>
#include <string>

namespace octavo {

class Backend;

namespace cpu {

// Each level includes those of its architecture before it, except that a processor with AVX-512 may lack
// kAvxVnni.
enum class Isa {
  kPortable,
  kNeon,     // every aarch64 processor
  kDotprod,  // with sdot
  kAvx2,     // with FMA, F16C and BMI2
  kAvxVnni,  // VNNI at 256 bits
  kAvx512,   // F, BW, DQ and VL
  kVnni,     // AVX-512 VNNI
  kAmx,      // AMX-INT8 tiles, with AVX-512 VBMI
};

// The highest level, up to `highest`, that this processor and its operating system support.
Isa host_isa(Isa highest = Isa::kAmx);
// "portable", "avx2" and so on.
const char* isa_name(Isa isa);
// The maker's name for this processor.
std::string processor_name();

}  // namespace cpu

// A back end that uses nothing above `highest`, so that tests can reach every level's kernels.
std::shared_ptr<Backend> make_cpu_backend(int threads, cpu::Isa highest);

}  // namespace octavo
