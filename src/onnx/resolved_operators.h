// The operators that take graphs, sequences or optionals. No import hook can see those, so the reader
// resolves them itself, into operators on tensors and into the If and Loop of ops/control_flow.h.
#pragma once

#include "onnx/node_reader.h"

namespace octavo {

// False if the node is none of them.
bool add_resolved_operator(NodeReader& reader, const FileNode& node, const Body& body);

void add_if(NodeReader& reader, const FileNode& node, const Body& body);
void add_linear_attention(NodeReader& reader, const FileNode& node, const Body& body);
void add_loop(NodeReader& reader, const FileNode& node, const Body& body);
void add_scan(NodeReader& reader, const FileNode& node, const Body& body);
void add_sequence_map(NodeReader& reader, const FileNode& node, const Body& body);

// Refuses a sequence or an empty optional.
ValueId tensor_in(const Item& item);
TensorList list_in(const Item& item);

}  // namespace octavo
