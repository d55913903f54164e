// From a kernel's source to machine code, by NVRTC behind a disk cache. Neither needs a GPU.
#pragma once

#include <string>

namespace octavo::cuda {

// `text` is generated: it includes embedded headers by their path under src/, configures a template, and
// defines `extern "C" __global__ void <entry>(Params)`. Functions are device functions by default.
struct Source {
  std::string entry, text;
  // The kernel wants a multiprocessor's memory as L1 cache, rather than as shared memory. Kernels that
  // disagree on this cannot share a multiprocessor, so they overlap less.
  bool prefers_cache = false;
};

// Covers the text, the headers that it includes, the options and the architecture. It needs no NVRTC.
std::string source_key(const Source& source, int architecture);

// Empty if NVRTC can be opened; otherwise the reason why not.
const std::string& why_no_nvrtc();

// Refuses if there is no NVRTC. May be called from several threads at once.
std::string compile_cubin(const Source& source, int architecture);

}  // namespace octavo::cuda
