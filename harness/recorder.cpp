#include "harness/recorder.h"

#include "local_tensor/scalar.h"
#include "properties/evaluate.h"
#include "reports/case_json.h"
#include "reports/files.h"
#include "reports/text.h"

namespace rankcheck {

void Recorder::add(const Property& property, Case sent, const Replayed& replayed,
                   const Json& source) {
  constexpr size_t bytes_per_file = 16 << 20;
  std::vector<Tensor> outputs;
  for (const RankLog& log : replayed.real) {
    if (log.outputs.empty()) return;
    outputs.push_back(property.recorded({log.outputs.begin(), log.outputs.end()}));
    if (outputs.back().dtype() != property.recorded_dtype(sent)) return;
  }
  sent.profile = replayed.profile;
  sent.source = json_text(source);
  // A faulty subject is as faulty on the backend; the recording is there to check the bits.
  if (const auto finding = evaluate(property, sent).finding) sent.expect = {finding->kind};
  for (const Tensor& output : outputs) {
    std::vector<int64_t>& any_nan = sent.any_nan_outputs.emplace_back();
    for (int64_t i = 0; replayed.counts.other_nans > 0 && i < output.numel(); ++i) {
      if (is_nan(output.dtype(), output.bits(i))) any_nan.push_back(i);
    }
  }
  sent.outputs = std::move(outputs);
  lines_ += json_text(case_json(sent)) + "\n";
  if (lines_.size() > bytes_per_file) flush();
}

void Recorder::flush() {
  if (lines_.empty()) return;
  write_file(folder_ / fmt::format("{}-{:016x}.jsonl", backend_, stable_hash(lines_)), lines_);
  written_ += std::count(lines_.begin(), lines_.end(), '\n');
  lines_.clear();
}

}  // namespace rankcheck
