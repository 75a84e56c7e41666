#pragma once

// The one path from a case to its verdict. Every case given here must be valid.

#include "local_tensor/simulator.h"
#include "properties/property.h"

namespace rankcheck {

/// What all ranks did, on any backend.
struct Execution {
  Outcome outcome;
  /// By rank. They mean nothing unless the run finished.
  std::vector<Output> outputs;
};

Inputs prepare_inputs(const Property& property, const Case& given);

/// Runs the case's subject on simulated ranks.
Execution simulate_case(const Property& property, const Case& given, const Inputs& inputs,
                        TraceDetail detail = TraceDetail::summary);

/// Judges an execution, and compares it with the case's recorded outputs if it has any. It tells
/// the cause of a finding by simulating the case again under `ideal`.
Verdict judge_execution(const Property& property, const Case& given, const Inputs& inputs,
                        const Execution& execution);

/// All three in turn.
Verdict evaluate(const Property& property, const Case& given);

}  // namespace rankcheck
