// Python's paths, callbacks, iterators and options, as the library takes them.
#pragma once

#include <filesystem>

#include "binding.h"
#include "octavo/build.h"

namespace octavo::python {

// The pair of functions must outlive it.
Observer observer_of(nb::handle functions);

std::filesystem::path path_of(nb::handle text);

// A model or an engine. The Python object must outlive it.
struct Source {
  explicit Source(nb::handle given);

  std::filesystem::path path;  // Empty for bytes.
  std::string_view bytes;
};

struct Data {
  std::shared_ptr<DataSource> source;
};

Data open_files(nb::handle path, nb::handle how);
// `start` takes the inputs' names, and gives an iterator over batches. `what` names them in messages.
Data iterate_data(const nb::object& start, const std::string& what);
// Null for None.
std::shared_ptr<DataSource> source_of(nb::handle data);

BuildOptions build_options(const nb::dict& given);

}  // namespace octavo::python
