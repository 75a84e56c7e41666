#include "reports/html/figures.h"

#include <cmath>
#include <set>

#include "local_tensor/scalar.h"
#include "properties/judge/compare.h"
#include "reports/text.h"

namespace rankcheck {
namespace {

class Svg {
 public:
  /// `hint` shows under the pointer.
  void rectangle(std::string_view style, double x, double y, double width, double height,
                 std::string_view hint = {}) {
    body_ += fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")",
                         style, x, y, width, height);
    body_ += hint.empty() ? "/>" : fmt::format("><title>{}</title></rect>", markup_text(hint));
  }

  void label(std::string_view anchor, double x, double y, std::string_view text) {
    body_ += fmt::format(R"(<text text-anchor="{}" x="{:.1f}" y="{:.1f}">{}</text>)", anchor, x, y,
                         markup_text(text));
  }

  /// Down from a point, then across.
  void elbow(double x, double y, double to_x, double to_y) {
    body_ += fmt::format(R"(<path d="M{:.1f} {:.1f}V{:.1f}H{:.1f}"/>)", x, y, to_y, to_x);
  }

  std::string figure(std::string_view kind, double width, double height,
                     std::string_view caption) const {
    return fmt::format(
        R"(<figure class="{0}"><figcaption>{1}</figcaption><svg role="img" width="{2:.0f}" viewBox="0 0 {2:.0f} {3:.0f}">{4}</svg></figure>)"
        "\n",
        kind, caption, width, height, body_);
  }

 private:
  std::string body_;
};

std::string legend(std::string_view style, std::string_view meaning) {
  return fmt::format(R"( <span class="key"><i class="{}"></i>{}</span>)", style, meaning);
}

/// The distinct values along one side of a heat map, pooled into at most `most` bands.
struct Bands {
  Bands(const std::set<int64_t>& distinct, size_t most)
      : values(distinct.begin(), distinct.end()), pooled((values.size() + most - 1) / most) {}

  size_t count() const { return (values.size() + pooled - 1) / pooled; }
  size_t band_of(int64_t value) const {
    return (std::lower_bound(values.begin(), values.end(), value) - values.begin()) / pooled;
  }
  int64_t first(size_t band) const { return values[band * pooled]; }
  std::string text(size_t band) const {
    const int64_t last = values[std::min(values.size(), (band + 1) * pooled) - 1];
    return last == first(band) ? fmt::to_string(last) : fmt::format("{} to {}", first(band), last);
  }

  std::vector<int64_t> values;
  size_t pooled;
};

}  // namespace

std::string heat_map_figure(const Grid& grid) {
  constexpr double left = 52;
  constexpr double top = 34;
  std::set<int64_t> worlds;
  std::set<int64_t> sizes;
  for (const auto& [place, cell] : grid.cells) {
    worlds.insert(place.first);
    sizes.insert(place.second);
  }
  const Bands rows(worlds, 128);
  const Bands columns(sizes, 256);
  Grid pooled;
  for (const auto& [place, cell] : grid.cells) {
    pooled.add({rows.band_of(place.first), columns.band_of(place.second)},
               {cell.cases, cell.failed});
  }
  const double width = std::min(56.0, 860.0 / static_cast<double>(columns.count()));
  const double height = std::clamp(360.0 / static_cast<double>(rows.count()), 3.0, 20.0);
  const double gutter = std::min(width, height) > 8 ? 1 : 0;
  const char* measure = grid.sweep ? "size" : "elements up to";
  Svg svg;
  for (const auto& [place, cell] : pooled.cells) {
    const auto [row, column] = place;
    svg.rectangle(cell.failed == 0           ? "pass"
                  : cell.failed < cell.cases ? "some"
                                             : "fail",
                  left + width * static_cast<double>(column), top + height * row, width - gutter,
                  height - gutter,
                  fmt::format("world {}, {} {}: {} of {} failed", rows.text(row), measure,
                              columns.text(column), cell.failed, cell.cases));
  }
  for (size_t row = 0; row < rows.count(); row += static_cast<size_t>(std::ceil(16 / height))) {
    svg.label("end", left - 6, top + height * (static_cast<double>(row) + 0.5) + 4,
              fmt::to_string(rows.first(row)));
  }
  const double label_width = 12 + 7.0 * static_cast<double>(fmt::to_string(*sizes.rbegin()).size());
  for (size_t column = 0; column < columns.count();
       column += static_cast<size_t>(std::ceil(label_width / width))) {
    svg.label("middle", left + width * (static_cast<double>(column) + 0.5), top - 6,
              fmt::to_string(columns.first(column)));
  }
  svg.label("end", left - 12, top - 6, "world");
  svg.label("start", left, 11, measure);
  return svg.figure("heat",
                    std::max(200.0, left + width * static_cast<double>(columns.count()) + 24),
                    top + height * static_cast<double>(rows.count()) + 6,
                    "World size by tensor size" + legend("pass", "pass") +
                        legend("some", "some fail") + legend("fail", "all fail"));
}

std::string ownership_figure(const Picture& picture) {
  constexpr double left = 64;
  constexpr double span_width = 560;
  constexpr double pitch = 20;
  const auto length = static_cast<double>(picture.length);
  double least = 0;
  double most = std::max(length, 1.0);
  for (const auto& [rank, spans, padding] : picture.lanes) {
    for (const Range& span : spans) least = std::min(least, static_cast<double>(span.start));
    most = std::max(most, (spans.empty() ? length : static_cast<double>(spans.back().stop)) +
                              static_cast<double>(padding));
    for (const Range& span : spans) most = std::max(most, static_cast<double>(span.stop));
  }
  const auto x = [&](double index) { return left + (index - least) / (most - least) * span_width; };
  Svg svg;
  double y = 18;
  const auto bar = [&](std::string_view style, double start, double stop) {
    svg.rectangle(style, x(start), y, std::max(x(stop) - x(start), 3.0), pitch - 4,
                  fmt::format("[{}, {})", start, stop));
  };
  const auto lane = [&](const std::string& name, std::string_view style,
                        const std::vector<Range>& spans, const std::string& remark) {
    svg.label("end", left - 8, y + 12, name);
    svg.rectangle("track", x(0), y, x(length) - x(0), pitch - 4);
    for (const Range& span : spans)
      bar(style, static_cast<double>(span.start), static_cast<double>(span.stop));
    svg.label("start", left + span_width + 12, y + 12, remark);
  };
  std::string caption = markup_text(picture.title) + legend("held", "held");
  bool padded = false;
  for (const auto& [rank, spans, padding] : picture.lanes) {
    std::string remark = spans.empty() ? "nothing"
                                       : fmt::format("[{}, {}){}", spans[0].start, spans[0].stop,
                                                     spans.size() > 1 ? " ..." : "");
    if (padding > 0) remark += fmt::format(" + {} padding", padding);
    lane(fmt::format("rank {}", rank), "held", spans, remark);
    const double end = spans.empty() ? length : static_cast<double>(spans.back().stop);
    if (padding > 0) bar("padding", end, end + static_cast<double>(padding));
    padded |= padding > 0;
    y += pitch;
  }
  if (padded) caption += legend("padding", "padding for equal messages");
  for (const auto& [name, spans] :
       {std::pair{"gap", &picture.gaps}, {"overlap", &picture.overlaps}}) {
    if (spans->empty()) continue;
    lane(name, name, *spans,
         fmt::format("[{}, {}){}", (*spans)[0].start, (*spans)[0].stop,
                     spans->size() > 1 ? " ..." : ""));
    y += pitch;
  }
  svg.label("middle", x(0), 12, "0");
  if (x(length) - x(0) > 24) svg.label("middle", x(length), 12, fmt::to_string(picture.length));
  return svg.figure("ownership", left + span_width + 270, y, caption);
}

std::string tree_figure(const OrderResult& order) {
  constexpr size_t most_members = 16;
  constexpr double pitch = 30;
  const std::string caption = fmt::format("<code>{}</code> gives <b>{}</b>",
                                          markup_text(order.order), to_string(order.result));
  const size_t size = order.tree.size() + 1;
  if (size < 2 || size > most_members)
    return fmt::format("<figure class=\"tree\"><figcaption>{}</figcaption></figure>\n", caption);
  // Leaves stand in the order of the written form, so that no lines cross.
  std::vector<std::vector<int>> leaves(size);
  for (size_t member = 0; member < size; ++member) leaves[member] = {static_cast<int>(member)};
  for (const auto [into, from] : order.tree) {
    const std::vector<int> received = std::exchange(leaves[from], {});
    leaves[into].insert(leaves[into].begin(), received.begin(), received.end());
  }
  Svg svg;
  std::vector<std::pair<double, double>> ends(size);
  double x = pitch / 2;
  for (const int member : leaves[order.tree.back().into]) {
    svg.label("middle", x, 12, fmt::format("r{}", member));
    ends[member] = {std::exchange(x, x + pitch), 16};
  }
  for (const auto [into, from] : order.tree) {
    const std::pair joint((ends[into].first + ends[from].first) / 2,
                          std::max(ends[into].second, ends[from].second) + 18);
    for (const int member : {into, from})
      svg.elbow(ends[member].first, ends[member].second, joint.first, joint.second);
    ends[into] = joint;
  }
  const auto [root_x, root_y] = ends[order.tree.back().into];
  svg.elbow(root_x, root_y, root_x, root_y + 12);
  svg.label("middle", root_x, root_y + 26, value_text(order.result.dtype, order.result.bits));
  return svg.figure("tree", x + 60, root_y + 32, caption);
}

std::string bits_figure(const Element& expected, const Element& actual) {
  std::string rows;
  for (const auto& [label, element] : {std::pair{"expected", expected}, {"actual", actual}}) {
    const auto width = static_cast<int>(8 * size_bytes(element.dtype));
    std::string bits;
    for (int bit = width - 1; bit >= 0; --bit) {
      const bool differs = ((expected.bits ^ actual.bits) >> bit & 1) != 0;
      bits +=
          fmt::format(fmt::runtime(differs ? "<mark>{}</mark>" : "{}"), element.bits >> bit & 1);
      // Sign, exponent and mantissa stand apart.
      if (is_floating(element.dtype) &&
          (bit == width - 1 || bit == float_format(element.dtype).mantissa_bits))
        bits += ' ';
    }
    rows += fmt::format("<tr><th>{}</th><td><code>{}</code></td><td>{}</td></tr>", label, bits,
                        to_string(element));
  }
  return fmt::format(
      "<figure class=\"bits\"><figcaption>The bits that differ, in "
      "{}</figcaption><table>{}</table></figure>\n",
      name(actual.dtype), rows);
}

}  // namespace rankcheck
