#pragma once

// Ways to change a case. An edit need not keep it valid or make it simpler: the shrinker tries only
// the results that are both. Within each list, the boldest come first.

#include "properties/property.h"

namespace rankcheck {

using Edit = std::function<void(Case&)>;
using Edits = std::vector<Edit>;

/// Fewer inputs; fewer ranks; fewer, shorter or reordered dims.
void add_size_edits(const Property& property, const Case& given, Edits& edits);

/// Mesh and shape together, for faults that need one to fit the other, as an uneven shard does.
void add_joint_edits(const Case& given, Edits& edits);

/// The same dims of all inputs together, for code whose inputs must fit each other. It keeps the
/// element at `focus`, an index into a result, where the inputs have such an element.
void add_linked_edits(const Case& given, const Shape& focus, Edits& edits);

/// Plainer placements, settings, dtypes and profile.
void add_setting_edits(const Property& property, const Case& given, Edits& edits);

void add_value_edits(const Case& given, Edits& edits);

/// Replaces each seed by the values that it stands for, unless there are millions.
void write_out_seeds(Case& edited);

/// Keeps only the terms at these coordinates of a mesh dim, before the mesh or placement changes.
void keep_terms(Input& input, const Mesh& mesh, int mesh_dim, const std::vector<int>& coordinates);

/// Calls `visit` on the placements of an input, and for the first input on those in the args too.
void for_each_placements(Case& edited, size_t input, const std::function<void(Placements&)>& visit);

}  // namespace rankcheck
