// Building, loading, describing and comparing engines.
#include <algorithm>
#include <chrono>
#include <utility>

#include "arguments.h"
#include "base/check.h"
#include "base/files.h"
#include "base/text.h"
#include "engine/timing_file.h"
#include "octavo/octavo.h"
#include "ops/registry.h"
#include "report/diff_json.h"
#include "report/inspector.h"
#include "report/json.h"
#include "report/plan_text.h"
#include "report/report.h"

namespace octavo::python {
namespace {

using Clock = std::chrono::steady_clock;

// Long work, during which other threads run and Python's signal handlers may raise.
template <class Work>
auto interruptibly(const Work& work) {
  // Getting the GIL from a busy thread takes 5 ms.
  constexpr std::chrono::milliseconds kInterval(100);
  Clock::time_point due = Clock::now() + kInterval;
  const InterruptionScope scope([&] {
    if (Clock::now() < due) return;
    with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    due = Clock::now() + kInterval;
  });
  return without_gil(work);
}

Engine build_engine(nb::handle model, const nb::dict& given) {
  const Source source(model);
  const BuildOptions options = build_options(given);
  return interruptibly([&] {
    return source.path.empty() ? build_from_bytes(source.bytes, options) : build(source.path, options);
  });
}

Engine load_engine(nb::handle engine, const std::string& device, int threads, nb::handle observer) {
  const Source source(engine);
  const LoadOptions options{device, threads, observer_of(observer)};
  return interruptibly([&] {
    return source.path.empty() ? load_from_bytes(source.bytes, options) : load(source.path, options);
  });
}

void write_report(const Engine& engine, const std::filesystem::path& path, const Comparison* comparison) {
  write_file(path, report_html(engine, {.title = path.stem(), .comparison = comparison}), "report");
}

std::string compare_engine(nb::handle model, const Engine& engine, const Data& data, const nb::dict& given) {
  const Source source(model);
  const std::filesystem::path html = path_of(given["html"]);
  const CompareOptions options{.labels = nb::cast<std::optional<Extents>>(given["labels"]),
                               .reference = source_of(given["reference"]),
                               .target_db = nb::cast<double>(given["target"]),
                               .layer_samples = nb::cast<int64_t>(given["layer_samples"]),
                               .observer = observer_of(given["observer"])};
  return interruptibly([&] {
    const Comparison comparison = source.path.empty()
                                      ? compare_from_bytes(source.bytes, engine, *data.source, options)
                                      : compare(source.path, engine, *data.source, options);
    if (!html.empty()) write_report(engine, html, &comparison);
    return comparison_json(comparison);
  });
}

std::string diff_engines(const Engine& a, const Engine& b, nb::handle data, double seconds, nb::handle page,
                         nb::handle observer) {
  const std::filesystem::path html = path_of(page);
  const DiffOptions options{.data = source_of(data), .seconds = seconds, .observer = observer_of(observer)};
  return interruptibly([&] {
    const Difference difference = diff(a, b, options);
    if (!html.empty()) write_file(html, diff_html(difference), "report");
    return diff_json(difference);
  });
}

// The fields of octavo.TensorInfo.
nb::list describe_tensors(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (const Dimension& size : tensor.shape)
      shape.append(size.is_free() ? nb::cast(size.expression) : nb::cast(size.size));
    nb::dict fields;
    fields["name"] = tensor.name;
    fields["dtype"] = std::string(name_of(tensor.dtype));
    fields["shape"] = nb::tuple(shape);
    fields["layout"] = tensor.layout;
    fields["from_data"] = std::ranges::any_of(tensor.shape, &Dimension::from_data);
    if (tensor.quantization) {
      fields["scale"] = tensor.quantization->scale;
      fields["zero_point"] = tensor.quantization->zero_point;
    }
    if (tensor.range) {
      fields["opt"] = to_tuple(tensor.range->opt);
      if (!tensor.range->max.empty()) {
        fields["min"] = to_tuple(tensor.range->min);
        fields["max"] = to_tuple(tensor.range->max);
      }
    }
    list.append(fields);
  }
  return list;
}

nb::tuple read_model(nb::handle model, const Shapes& shapes) {
  const Source source(model);
  SizeChooser choose;
  if (!shapes.empty())
    choose = [&](const std::string& input, const std::vector<Dimension>& declared) {
      const auto given = shapes.find(input);
      if (given != shapes.end()) return given->second;
      if (std::ranges::any_of(declared, &Dimension::is_free))
        refuse(fmt::format("--shape leaves out the input {}", quote(input)),
               "give every input with a free size");
      Extents sizes(declared.size());
      std::ranges::transform(declared, sizes.begin(), &Dimension::size);
      return sizes;
    };
  const ModelInfo info = interruptibly([&] {
    return source.path.empty() ? describe_model_from_bytes(source.bytes, choose)
                               : describe_model(source.path, choose);
  });
  nb::list nodes;
  for (const NodeInfo& node : info.nodes)
    nodes.append(nb::make_tuple(node.name, describe_tensors(node.outputs)));
  return nb::make_tuple(describe_tensors(info.inputs), describe_tensors(info.outputs), nodes, info.quantized,
                        std::string(name_of(info.float_type)));
}

nb::list run_data(const Engine& engine, const Data& data, nb::handle functions) {
  const Observer observer = observer_of(functions);
  std::vector<Batch> pieces;
  interruptibly([&] {
    Context(engine).run(
        *data.source, [&](const Batch& piece) { pieces.push_back(piece); }, observer);
  });
  nb::list list;
  for (const Batch& piece : pieces) list.append(to_arrays(piece));
  return list;
}

std::string bench(const Engine& engine, const Shapes& shapes, double seconds, bool profile, bool copies) {
  return interruptibly([&] {
    Context context(engine);
    const Shapes staged = context.stage(shapes);
    return timings_json(measure(engine, {&context, 1}, staged, {seconds, copies, profile}));
  });
}

std::vector<std::string> inspector_names(const Engine& engine) {
  std::vector<std::string> names;
  for (const LayerInfo& layer : inspector_plan(engine).layers) names.push_back(layer.name);
  return names;
}

void define_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def_prop_ro("gpu", gpu_of)
      .def("inputs", [](const Engine& engine) { return describe_tensors(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return describe_tensors(engine.outputs()); })
      .def("output_shapes", &Engine::output_shapes)
      .def("run_data", run_data)
      .def("bench", bench)
      .def("inspector_names", inspector_names)
      .def("plan_json", [](const Engine& engine) { return plan_json(engine.describe()); })
      .def("plan_text", [](const Engine& engine,
                           bool layers) { return (layers ? plan_text : summary_text)(engine.describe()); })
      .def(
          "inspector_layers",
          [](const Engine& engine, bool json, bool detailed, const Shapes& shapes) {
            return inspector_layers(inspector_plan(engine, shapes), {json, detailed});
          },
          nb::arg("json"), nb::arg("detailed"), nb::arg("shapes") = Shapes())
      .def(
          "inspector_text",
          [](const Engine& engine, bool json, bool detailed, const Shapes& shapes) {
            return inspector_text(inspector_plan(engine, shapes), {json, detailed});
          },
          nb::arg("json"), nb::arg("detailed"), nb::arg("shapes") = Shapes())
      .def("write_report",
           [](const Engine& engine, nb::handle name) {
             const std::filesystem::path path = path_of(name);
             interruptibly([&] { write_report(engine, path, nullptr); });
           })
      .def("to_bytes",
           [](const Engine& engine) {
             const std::string bytes = without_gil([&] { return to_bytes(engine); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("save",
           [](const Engine& engine, nb::handle name) {
             const std::filesystem::path path = path_of(name);
             without_gil([&] { engine.save(path); });
           })
      .def("export_model",
           [](const Engine& engine, nb::handle name) {
             const std::filesystem::path path = path_of(name);
             without_gil([&] { engine.export_model(path); });
           })
      .def("export_ranges", [](const Engine& engine, nb::handle name, nb::handle functions) {
        const std::filesystem::path path = path_of(name);
        const Observer observer = observer_of(functions);
        without_gil([&] { engine.export_ranges(path, observer); });
      });
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const auto bytes = [](const std::string& text) { return nb::bytes(text.data(), text.size()); };
    const bool input_at_fault = dynamic_cast<const InputError*>(&error) != nullptr;
    const nb::object raised =
        nb::module_::import_("octavo._errors")
            .attr("from_library")(input_at_fault, bytes(error.cause()), bytes(error.remedy()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define_module(nb::module_& module) {
  // An engine in a global or a daemon thread is no leak to tell the user of.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  const nb::class_<Data> data(module, "Data");
  define_engine(module);
  define_running(module);
  module.def("version", [] { return std::string(version()); });
  module.def("build", build_engine);
  module.def("load", load_engine);
  module.def("compare", compare_engine);
  module.def("diff", diff_engines, nb::arg("a"), nb::arg("b"), nb::arg("data").none(), nb::arg("seconds"),
             nb::arg("html"), nb::arg("observer"));
  module.def("merge_timing_files", [](nb::handle into, nb::handle other) {
    extend_timing_file(path_of(into), read_timing_file(path_of(other)));
  });
  module.def("describe_model", read_model);
  module.def("has_operator", [](const std::string& name) { return find_operator(name) != nullptr; });
  module.def("read_labels", [](nb::handle path) { return read_labels(path_of(path)); });
  module.def("open_data", open_files, nb::arg("path"), nb::arg("preprocessing").none());
  module.def("iterate_data", iterate_data);
}

}  // namespace
}  // namespace octavo::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) { octavo::python::define_module(module); }
