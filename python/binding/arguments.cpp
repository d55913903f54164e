#include "arguments.h"

#include <utility>

#include "base/batches.h"
#include "base/text.h"

namespace octavo::python {
namespace {

using Rules = std::vector<std::pair<std::string, std::string>>;

// Takes its batches from a Python iterator, which it asks for once the inputs' names are known.
class IteratedData : public DataSource {
 public:
  IteratedData(nb::object start, std::string what) : start_(std::move(start)), what_(std::move(what)) {}

  void expect(const std::vector<ExpectedInput>& inputs) override {
    for (const ExpectedInput& input : inputs) names_.push_back(input.tensor.name);
  }

  std::optional<Batch> next() override {
    std::optional<Batch> batch;
    with_gil([&] {
      if (!iterator_.is_valid()) iterator_ = start_(names_);
      const nb::object views = nb::steal(PyIter_Next(iterator_.ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      if (!views.is_valid()) return;
      Batch& tensors = batch.emplace();
      for (const auto& [name, view] : nb::cast<nb::dict>(views))
        tensors[nb::cast<std::string>(name)] = to_tensor(nb::cast<const View&>(view));
      ++index_;
    });
    return batch;
  }

  std::string origin() const override {
    return index_ < 0 ? what_ : fmt::format("batch {} of {}", index_, what_);
  }

 private:
  nb::object start_, iterator_;
  std::string what_;
  std::vector<std::string> names_;
  int64_t index_ = -1;
};

Precision precision_named(const std::string& name) {
  return name == "int8" ? Precision::kInt8 : name == "fp16" ? Precision::kFp16 : Precision::kFp32;
}

std::vector<PrecisionRule> rules_of(nb::handle pairs) {
  std::vector<PrecisionRule> rules;
  for (const auto& [pattern, precision] : nb::cast<Rules>(pairs))
    rules.push_back({pattern, precision_named(precision)});
  return rules;
}

Metric metric_of(nb::handle function, double target) {
  const auto score = [function](const std::vector<JudgedSample>& samples) {
    // The function may write into its arrays, and the search uses the tensors again.
    const auto copied = [](const Batch& batch) { return to_arrays(cloned(batch)); };
    double result = 0;
    with_gil([&] {
      nb::list list;
      for (const JudgedSample& sample : samples)
        list.append(nb::make_tuple(sample.index, copied(sample.inputs), copied(sample.expected),
                                   copied(sample.outputs)));
      result = nb::cast<double>(function(list));
    });
    return result;
  };
  return {score, target};
}

}  // namespace

Observer observer_of(nb::handle functions) {
  const auto [log, progress] = std::pair(nb::handle(functions[0]), nb::handle(functions[1]));
  const auto logger = [log = log](const char* level) {
    return [log, level](const std::string& message) {
      with_gil(
          [&] { log(level, nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "replace")); });
    };
  };
  return {.warning = logger("warning"),
          .detail = logger("detail"),
          .progress = [report = progress](const std::string& task, int64_t done, int64_t total) {
            with_gil([&] { report(task, done, total); });
          }};
}

std::filesystem::path path_of(nb::handle text) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return std::string(bytes.c_str(), bytes.size());
}

Source::Source(nb::handle given) {
  if (nb::isinstance<nb::bytes>(given)) {
    const auto held = nb::borrow<nb::bytes>(given);
    bytes = {held.c_str(), held.size()};
  } else {
    path = path_of(given);
  }
}

Data open_files(nb::handle path, nb::handle how) {
  if (how.is_none()) return {open_data(path_of(path))};
  using Numbers = std::vector<float>;
  return {open_data(path_of(path), Preprocessing{nb::cast<float>(how[0]), nb::cast<Numbers>(how[1]),
                                                 nb::cast<Numbers>(how[2]), nb::cast<bool>(how[3])})};
}

Data iterate_data(const nb::object& start, const std::string& what) {
  return {std::make_shared<IteratedData>(start, what)};
}

std::shared_ptr<DataSource> source_of(nb::handle data) {
  return data.is_none() ? nullptr : nb::cast<const Data&>(data).source;
}

BuildOptions build_options(const nb::dict& given) {
  BuildOptions options;
  const auto read = [&]<class T>(const char* key, T& field) { field = nb::cast<T>(given[key]); };
  read("device", options.device);
  read("threads", options.threads);
  read("calibrator", options.calibrator);
  read("symmetric", options.symmetric);
  read("no_fuse", options.no_fuse);
  read("workspace", options.workspace_bytes);
  read("min_sqnr", options.min_sqnr);
  read("sparsity", options.sparsity);
  read("skip_padding", options.skip_padding);
  read("soft_precision", options.soft_precision);
  read("invent_ranges", options.invent_ranges);
  read("force_sparsity", options.force_sparsity);
  options.observer = observer_of(given["observer"]);
  if (!given["precision"].is_none())
    options.precision = precision_named(nb::cast<std::string>(given["precision"]));
  options.float_type = precision_named(nb::cast<std::string>(given["float"]));
  options.calibration = source_of(given["calib"]);
  options.ranges = path_of(given["ranges"]);
  options.timing_cache = path_of(given["timing_cache"]);
  options.layer_precision = rules_of(given["layer_precision"]);
  options.output_precision = rules_of(given["output_precision"]);
  if (!given["metric"].is_none())
    options.metric = metric_of(given["metric"], nb::cast<double>(given["min_metric"]));
  for (const auto& [name, range] : nb::cast<nb::dict>(given["shape"]))
    options.shapes[nb::cast<std::string>(name)] = {nb::cast<Extents>(range[0]), nb::cast<Extents>(range[1]),
                                                   nb::cast<Extents>(range[2])};
  for (const auto& [name, pair] : nb::cast<nb::dict>(given["io_format"])) {
    IoFormat& format = options.io_formats[nb::cast<std::string>(name)];
    if (const auto dtype = nb::cast<std::string>(pair[0]); !dtype.empty()) format.dtype = dtype_named(dtype);
    format.channels_last = nb::cast<bool>(pair[1]);
  }
  return options;
}

}  // namespace octavo::python
