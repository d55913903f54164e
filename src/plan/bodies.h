// Each body of an If or a Loop is planned as a model of its own. Its inputs and outputs are dense, and lie on
// the device.
#pragma once

#include "plan/plan.h"

namespace octavo {

// Whether the layer is an If or a Loop.
bool steers(const Layer& layer);
// The type in which the bodies of such a layer read one of its inputs. Empty if they read no element of it.
std::optional<DType> type_for_bodies(const Layer& layer, size_t input);

// Fills NodeCall::bodies.
void plan_bodies(Plan& plan, const Backend& backend, const PlanOptions& options, const Observer& observer);

// Replaces each body of the plan's own layers by an edited copy.
void edit_body_plans(Plan& plan, const std::function<void(Plan&)>& edit);
// The plan, and then every body in it at any depth.
std::vector<const Plan*> with_bodies(const Plan& plan);
// choices_of() for all of those.
std::vector<Choice> all_choices(const Plan& plan);

// For reports: how often each of the layer's bodies counts. A branch counts half, and a Loop whose turns the
// data decides counts once.
double typical_runs(const Plan& plan, const Layer& layer);

}  // namespace octavo
