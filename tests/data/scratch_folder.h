// A folder that lasts as long as a test.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "base/check.h"

namespace octavo {

class ScratchFolder {
 public:
  ScratchFolder() : path_((std::filesystem::temp_directory_path() / "octavo-test-XXXXXX").string()) {
    check(mkdtemp(path_.data()) != nullptr, "cannot make a scratch folder");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const std::string& name) const {
    return std::filesystem::path(path_) / name;
  }
  auto entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::string path_;
};

}  // namespace octavo
