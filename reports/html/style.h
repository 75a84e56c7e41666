#pragma once

#include <string_view>

namespace rankcheck {

/// Passing is blue and failing is orange, which stay apart for colour-blind readers.
inline constexpr std::string_view html_style = R"css(
:root { color-scheme: light dark; --ink: #1c2330; --soft: #5b6575; --paper: #fff; --panel: #f3f5f8;
  --line: #d5dae2; --pass: #c9dcf2; --held: #3b78c3; --some: #f2b47e; --fail: #c8470e; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ee; --soft: #9aa5b5; --paper: #14181f; --panel: #1f2530; --line: #364050;
    --pass: #27415f; --held: #5b9be6; --some: #9a6334; --fail: #ff8747; } }
body { margin: 0 auto; padding: 16px 24px 48px; max-width: 960px; color: var(--ink);
  background: var(--paper); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 8px 0; font-size: 24px; } h2 { margin: 24px 0 8px; font-size: 18px; }
p { margin: 6px 0; } .soft, figcaption, th { color: var(--soft); } .bad { color: var(--fail); }
code, pre { font: 13px/1.4 ui-monospace, monospace; }
pre { margin: 8px 0; padding: 8px 10px; border-radius: 4px; background: var(--panel);
  white-space: pre-wrap; user-select: all; }
details { margin: 8px 0; padding: 8px 14px; border: 1px solid var(--line); border-radius: 6px;
  content-visibility: auto; }
details.failing { border-left: 4px solid var(--fail); } summary { cursor: pointer; }
figure { margin: 12px 0; overflow-x: auto; } figcaption { margin-bottom: 4px; font-size: 13px; }
table { border-collapse: collapse; font-size: 13px; } th { font-weight: 500; white-space: nowrap; }
th, td { padding: 3px 16px 3px 0; text-align: left; vertical-align: top; overflow-wrap: break-word; }
tr + tr { border-top: 1px solid var(--line); } .timeline td:last-child { font-weight: 600; }
.bits code { white-space: pre; letter-spacing: 1px; }
mark { color: var(--paper); background: var(--fail); }
.trees { display: flex; flex-wrap: wrap; gap: 0 32px; } .tree { flex: 1 1 300px; }
svg { display: block; max-width: 100%; } .heat svg { shape-rendering: crispEdges; }
text { font-size: 12px; fill: var(--soft); } path { fill: none; stroke: var(--held); stroke-width: 2; }
.key { margin-left: 12px; white-space: nowrap; }
.key i { display: inline-block; width: 10px; height: 10px; margin-right: 4px; background: var(--paint); }
rect { fill: var(--paint); } .pass { --paint: var(--pass); } .some, .padding { --paint: var(--some); }
.fail, .overlap { --paint: var(--fail); } .held { --paint: var(--held); } .track { --paint: var(--panel); }
rect.gap { fill: none; stroke: var(--fail); stroke-width: 2; stroke-dasharray: 4 3; }
)css";

}  // namespace rankcheck
