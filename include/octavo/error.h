// Octavo reports every failure by throwing one of these.
#pragma once

#include <stdexcept>
#include <string>

namespace octavo {

// A failure of the machine or of Octavo itself. what() is the cause, then the remedy on a line of its own.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, const std::string& remedy = {});

  const std::string& cause() const { return cause_; }
  const std::string& remedy() const { return remedy_; }

 private:
  std::string cause_, remedy_;
};

// The model, the data, the engine file or an option is at fault.
class InputError : public Error {
 public:
  InputError(const std::string& cause, const std::string& remedy) : Error(cause, remedy) {}
};

}  // namespace octavo
