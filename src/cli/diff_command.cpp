#include "base/files.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "report/diff_json.h"

namespace octavo::cli {

void diff_command(const Flags& flags) {
  const DiffOptions options{.data = open_flagged_data(flags),
                            .as_built = flags.device == "auto",
                            .threads = flags.threads,
                            .seconds = flags.seconds,
                            .observer = console_observer(flags.verbose)};
  check_destination(flags.html, "report", {flags.engine, flags.second_engine, flags.data});
  // What load() would warn of is in the notes, where it says which engine is meant.
  const LoadOptions loading{.device = flags.device, .threads = flags.threads};
  const Engine a = load(flags.engine, loading), b = load(flags.second_engine, loading);
  const Difference difference = diff(a, b, options);
  const EngineNames names{flags.engine, flags.second_engine};
  if (!flags.html.empty()) write_file(flags.html, diff_html(difference, names), "report");
  print_result(flags.json ? diff_json(difference, names) : diff_text(difference, names));
}

}  // namespace octavo::cli
