// What it costs to bind shapes that a context has not seen. Prints one line of JSON.
//
//     binding ENGINE DEVICE
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <set>

#include "base/text.h"
#include "octavo/octavo.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

constexpr int kDraws = 200;

// Inputs that share a dimension get one size for it. Without bounds a size goes up to twice the optimum.
Shapes draw_shapes(const Engine& engine, std::mt19937& random) {
  Shapes shapes;
  std::map<std::string, int64_t> sizes;
  for (const TensorInfo& input : engine.inputs()) {
    Extents& shape = shapes[input.name];
    for (const Dimension& dimension : input.shape) {
      const size_t axis = shape.size();
      if (!dimension.is_free() || !input.range) {
        shape.push_back(dimension.size);
        continue;
      }
      const ShapeRange& range = *input.range;
      std::uniform_int_distribution<int64_t> within(
          range.min.empty() ? 1 : range.min[axis], range.max.empty() ? 2 * range.opt[axis] : range.max[axis]);
      shape.push_back(sizes.try_emplace(dimension.expression, within(random)).first->second);
    }
  }
  return shapes;
}

// Zeros, which are valid in any input.
Addresses allocate(const std::vector<TensorInfo>& ports, const Shapes& shapes, Backend& backend, Queue& queue,
                   std::vector<std::shared_ptr<void>>& owners) {
  Addresses addresses;
  for (const TensorInfo& port : ports) {
    const Tensor zeros(port.dtype, shapes.at(port.name));
    addresses[port.name] = owners.emplace_back(backend.allocate(zeros.bytes())).get();
    queue.upload(addresses[port.name], zeros.data(), zeros.bytes());
  }
  return addresses;
}

double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void measure(const char* path, const char* device) {
  const Engine engine = load(path, {.device = device});
  const std::shared_ptr<Backend> backend = open_backend(device, 0);
  const std::unique_ptr<Queue> queue = backend->make_queue();
  Context context(engine);
  context.stage();
  context.time(1);

  std::mt19937 random(1);
  std::set<Shapes> seen;
  std::vector<double> times, launches;
  for (int draw = 0; draw < kDraws; ++draw) {
    const Shapes shapes = draw_shapes(engine, random);
    if (!seen.insert(shapes).second) continue;
    std::vector<std::shared_ptr<void>> owners;
    const Addresses inputs = allocate(engine.inputs(), shapes, *backend, *queue, owners),
                    outputs =
                        allocate(engine.outputs(), engine.output_shapes(shapes), *backend, *queue, owners);
    times.push_back(milliseconds_of([&] { context.bind(shapes, inputs, outputs); }));
    // A GPU's first launch uploads the graph, and returns without waiting. A CPU's does the whole inference.
    launches.push_back(backend->traits().host_memory ? 0 : milliseconds_of([&] { context.launch(); }));
    context.wait();
  }
  std::ranges::sort(times);
  std::ranges::sort(launches);
  const size_t count = times.size();
  fmt::print(R"({{"shapes": {}, "median_ms": {}, "p95_ms": {}, "most_ms": {}, "first_launch_ms": {}}})"
             "\n",
             count, times[count / 2], times[count * 95 / 100], times.back(), launches[count / 2]);
}

}  // namespace
}  // namespace octavo

int main(int count, char** arguments) {
  try {
    if (count != 3) octavo::refuse("it takes two arguments", "run binding ENGINE DEVICE");
    octavo::measure(arguments[1], arguments[2]);
    return 0;
  } catch (const octavo::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
