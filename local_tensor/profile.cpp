#include "local_tensor/profile.h"

#include "local_tensor/tuning.h"

namespace rankcheck {

Profile Profile::tuned(Base base, Tuning tuning) {
  validate_tuning(base, tuning);
  std::erase_if(tuning.groups, [](const auto& entry) { return entry.second == Wiring(); });
  if (tuning == Tuning()) return {base};
  return {base, std::make_shared<const Tuning>(std::move(tuning))};
}

const Tuning& Profile::tuning() const {
  static const Tuning plain;
  return is_plain() ? plain : *shared_tuning;
}

bool operator==(const Profile& a, const Profile& b) {
  return a.base == b.base && (a.shared_tuning == b.shared_tuning || a.tuning() == b.tuning());
}

Arithmetic Profile::arithmetic() const {
  switch (base) {
    case Base::nccl:
      return {.min_max = NanRule::drop,
              .float8_saturates = true,
              .average_premultiplies = true,
              .fuses_multiply_add = true,
              .all_ones_nan = true};
    case Base::gloo: return {.min_max = NanRule::keep_own};
    case Base::ideal: break;
  }
  return {};
}

std::string_view Profile::refusal(DType dtype, ReduceOp op) const {
  if (dtype == DType::boolean && (op == ReduceOp::avg || op == ReduceOp::premul_sum)) {
    return "bool cannot be averaged or scaled";
  }
  if (base == Base::nccl && is_floating(dtype) && float_format(dtype).specials == Specials::fnuz) {
    return "NCCL does not reduce the fnuz float8 types";
  }
  if (base == Base::gloo && op == ReduceOp::avg && !is_floating(dtype)) {
    return "Gloo does not average integers";
  }
  return {};
}

Profile parse_profile(std::string_view text) {
  return {static_cast<Profile::Base>(find_name("profile", text, profile_names))};
}

std::string_view describe(Profile::Base base) {
  switch (base) {
    case Profile::Base::nccl:
      return "NCCL on sm_90: Ring, Simple, one channel. Confirmed on ranks that shared one GPU; "
             "unconfirmed on several GPUs";
    case Profile::Base::gloo: return "PyTorch's Gloo backend";
    case Profile::Base::ideal: break;
  }
  return "folds in rank order and propagates NaN, as PyTorch's LocalTensor does";
}

}  // namespace rankcheck
