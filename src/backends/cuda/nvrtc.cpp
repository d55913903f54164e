#include "backends/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "backends/cuda/driver.h"
#include "backends/cuda/embedded.h"
#include "backends/cuda/kernel_cache.h"
#include "base/check.h"
#include "base/files.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

namespace fs = std::filesystem;
using Program = struct OpaqueProgram*;

constexpr int kOldestNvrtc = 12;

struct Nvrtc {
  int (*version)(int*, int*);
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(Program*);
  int (*compile)(Program, int, const char* const*);
  int (*log_size)(Program, size_t*);
  int (*log)(Program, char*);
  int (*cubin_size)(Program, size_t*);
  int (*cubin)(Program, char*);
  int major, minor;
  std::string problem;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A driver cannot load the code of a later major version.
int newest_usable_major() {
  int driver_version = 13000;
  if (why_no_driver().empty()) driver().version(&driver_version);
  return std::min(driver_version / 1000, 13);
}

std::string how_to_get_nvrtc() {
  const bool latest = newest_usable_major() == 13;
  return fmt::format(
      "install the CUDA toolkit ({}), or `pip install nvidia-cuda-nvrtc{}`; outside Octavo's Python "
      "package, also set OCTAVO_NVRTC to the folder that holds its libnvrtc.so. --device cpu needs neither",
      latest ? "12 or 13" : "12, which this driver needs", latest ? "" : "-cu12");
}

std::vector<fs::path> places_to_look() {
  std::vector<fs::path> folders;
  if (const fs::path given = environment("OCTAVO_NVRTC"); !given.empty()) {
    std::error_code ignored;
    if (!fs::is_directory(given, ignored)) return {given};
    folders = {given};
  } else {
    if (const fs::path home = environment("CUDA_HOME"); !home.empty())
      folders = {home / "lib64", home / "lib"};
    std::istringstream more(environment("OCTAVO_NVRTC_PATH"));
    for (std::string folder; std::getline(more, folder, ':');) folders.emplace_back(folder);
    folders.insert(folders.end(), {"", "/usr/local/cuda/lib64"});  // "" leaves the search to the loader.
  }
  std::vector<fs::path> places;
  for (int major = newest_usable_major(); major >= kOldestNvrtc; --major)
    for (const fs::path& folder : folders) places.push_back(folder / fmt::format("libnvrtc.so.{}", major));
  // All of CUDA 11 has this name. It is opened only to say that it is too old.
  for (const fs::path& folder : folders)
    if (std::error_code ignored; fs::exists(folder / "libnvrtc.so.11.2", ignored))
      places.push_back(folder / "libnvrtc.so.11.2");
  return places;
}

// If the library is there but will not do, `nvrtc.problem` says why.
bool try_to_open(const fs::path& path, Nvrtc& nvrtc) {
  const auto reject = [&](const std::string& fault) {
    nvrtc.problem = fmt::format("{} {}", quote(path.string()), fault);
    return false;
  };
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (std::error_code ignored; handle == nullptr)
    return fs::exists(path, ignored) && reject("cannot be loaded: " + printable(dlerror()));
  const auto find = [&]<class F>(F& function, const char* symbol) {
    function = reinterpret_cast<F>(dlsym(handle, symbol));
    return function != nullptr;
  };
  if (!find(nvrtc.version, "nvrtcVersion")) return reject("is another library");
  nvrtc.version(&nvrtc.major, &nvrtc.minor);
  if (nvrtc.major < kOldestNvrtc)
    return reject(fmt::format("is version {}.{}, and Octavo needs {} or later", nvrtc.major, nvrtc.minor,
                              kOldestNvrtc));
  if (!find(nvrtc.create, "nvrtcCreateProgram") || !find(nvrtc.destroy, "nvrtcDestroyProgram") ||
      !find(nvrtc.compile, "nvrtcCompileProgram") || !find(nvrtc.log_size, "nvrtcGetProgramLogSize") ||
      !find(nvrtc.log, "nvrtcGetProgramLog") || !find(nvrtc.cubin_size, "nvrtcGetCUBINSize") ||
      !find(nvrtc.cubin, "nvrtcGetCUBIN"))
    return reject("lacks a function");
  // NVRTC asks for this library by name alone, which fails in a folder that the loader does not search.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", nvrtc.major, nvrtc.minor);
  dlopen((path.parent_path() / builtins).c_str(), RTLD_NOW | RTLD_LOCAL);
  nvrtc.problem.clear();
  return true;
}

const Nvrtc& nvrtc() {
  static const Nvrtc instance = [] {
    Nvrtc opened{};
    std::vector<std::string> tried;
    for (const fs::path& path : places_to_look()) {
      if (try_to_open(path, opened)) return opened;
      tried.push_back(printable(path.string()));
    }
    opened.problem = "NVRTC, which compiles the GPU's kernels, " +
                     (opened.problem.empty() ? "was not found as " + join(tried, ", ")
                                             : "cannot be used: " + opened.problem);
    return opened;
  }();
  return instance;
}

void collect_headers(std::string_view text, std::vector<const EmbeddedFile*>& headers) {
  constexpr std::string_view kDirective = "#include \"";
  for (size_t at = 0; (at = text.find(kDirective, at)) != std::string_view::npos;) {
    at += kDirective.size();
    const std::string_view path = text.substr(at, text.find('"', at) - at);
    for (const EmbeddedFile& file : embedded_files()) {
      if (file.path != path || std::ranges::count(headers, &file) != 0) continue;
      headers.push_back(&file);
      collect_headers(file.text, headers);
    }
  }
}

std::vector<const EmbeddedFile*> headers_of(const Source& source) {
  std::vector<const EmbeddedFile*> headers;
  collect_headers(source.text, headers);
  return headers;
}

// A real architecture (sm_, not compute_) yields machine code, so the driver has nothing to compile.
std::vector<std::string> options_for(int architecture) {
  return {fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : ""),
          "--std=c++20", "--fmad=false", "--device-as-default-execution-space"};
}

std::string run_nvrtc(const Source& source, int architecture) {
  std::vector<const char*> paths, texts, options;
  for (const EmbeddedFile* header : headers_of(source)) {
    paths.push_back(header->path.data());
    texts.push_back(header->text.data());
  }
  const std::vector<std::string> option_texts = options_for(architecture);
  options.reserve(option_texts.size());
  for (const std::string& option : option_texts) options.push_back(option.c_str());

  Program program = nullptr;
  check(nvrtc().create(&program, source.text.c_str(), "kernel.cu", static_cast<int>(paths.size()),
                       texts.data(), paths.data()) == 0,
        "NVRTC cannot create a program");
  const int status = nvrtc().compile(program, static_cast<int>(options.size()), options.data());
  size_t bytes = 0;
  (status == 0 ? nvrtc().cubin_size : nvrtc().log_size)(program, &bytes);
  std::string result(bytes, '\0');
  (status == 0 ? nvrtc().cubin : nvrtc().log)(program, result.data());
  nvrtc().destroy(&program);
  if (status == 0) return result;

  constexpr int kInvalidOption = 5, kNoBuiltins = 7;
  if (status == kNoBuiltins)
    refuse(fmt::format("NVRTC cannot open its libnvrtc-builtins.so.{}.{}", nvrtc().major, nvrtc().minor),
           how_to_get_nvrtc());
  if (status == kInvalidOption)
    refuse(fmt::format("NVRTC {}.{} cannot compile for sm_{}", nvrtc().major, nvrtc().minor, architecture),
           "install a later NVRTC, and name it in OCTAVO_NVRTC");
  result.resize(std::min(result.size(), result.find('\0')));
  internal_error(fmt::format("NVRTC failed on the kernel {}:\n{}\n{}", source.entry, result, source.text));
}

}  // namespace

std::string source_key(const Source& source, int architecture) {
  std::string all = join(options_for(architecture), " ") + '\0' + source.text;
  for (const EmbeddedFile* header : headers_of(source)) all.append(1, '\0').append(header->text);
  return content_hash(all);
}

const std::string& why_no_nvrtc() { return nvrtc().problem; }

std::string compile_cubin(const Source& source, int architecture) {
  if (!why_no_nvrtc().empty()) refuse(why_no_nvrtc(), how_to_get_nvrtc());
  const std::string name = fmt::format("{}-{}-{}.{}", source.entry, source_key(source, architecture),
                                       nvrtc().major, nvrtc().minor);
  return cached_kernel(name, [&] { return run_nvrtc(source, architecture); });
}

}  // namespace octavo::cuda
