#include "harness/containment.h"

#include <sys/time.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>
#include <cstring>

#include "properties/validate.h"
#include "reports/finding_json.h"

namespace rankcheck {
namespace {

constexpr std::string_view endless_site = "endless-loop";
constexpr std::string_view exit_site = "process-exit";

void set_timer(int clock, double seconds) {
  const auto microseconds = static_cast<int64_t>(std::ceil(std::min(seconds, 1e9) * 1e6));
  const itimerval once{{}, {microseconds / 1000000, microseconds % 1000000}};
  setitimer(static_cast<__itimer_which_t>(clock), &once, nullptr);
}

}  // namespace

Seconds hurried_timeout(Seconds timeout) {
  return std::max(timeout / 100, std::min(timeout, Seconds(0.05)));
}

CaseTimer::CaseTimer(const Property& property, const Case& given, Seconds timeout) {
  constexpr double small_case_bytes = 32 << 20;
  constexpr double bytes_per_rank = 4096;
  const double bytes =
      memory_needed_bytes(property, given) + bytes_per_rank * given.mesh.world_size();
  const double seconds = timeout.count() * (1 + bytes / small_case_bytes);
  set_timer(ITIMER_PROF, seconds);
  set_timer(ITIMER_REAL, 6 * seconds);
}

CaseTimer::~CaseTimer() {
  set_timer(ITIMER_PROF, 0);
  set_timer(ITIMER_REAL, 0);
}

Finding death_finding(const Case& given, int wait_status) {
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const std::string message =
      "the process that ran the ranks ended with " + wait_status_text(wait_status);
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
    throw CannotRun("{}", message);
  Finding found{Kind::crash,
                signal == 0
                    ? std::string(exit_site)
                    : fmt::format("SIG{}", signal < SIGRTMIN - 2 ? sigabbrev_np(signal) : "RT"),
                message};
  if (signal == SIGPROF || signal == SIGALRM) {
    found = {Kind::deadlock, std::string(endless_site),
             "a rank neither returns nor makes a call in the time that --case-timeout allows"};
  }
  found.property = given.property;
  found.subject = given.subject;
  return found;
}

Finding hurried_note(const Case& given, Seconds timeout) {
  return {
      .kind = Kind::refused,
      .site = "hurried",
      .message = fmt::format("stopped after {:g} s, since another case of this subject is endless",
                             timeout.count()),
      .property = given.property,
      .subject = given.subject};
}

bool is_endless_loop(const Finding& finding) {
  return finding.kind == Kind::deadlock && finding.site == endless_site;
}

bool is_death(const Finding& finding) {
  return is_endless_loop(finding) ||
         (finding.kind == Kind::crash &&
          (finding.site.starts_with("SIG") || finding.site == exit_site));
}

Verdict evaluate_contained(const Evaluator& evaluator, const Property& property, const Case& given,
                           Seconds timeout) {
  Json answer = Json::object();
  JobPlan plan{1};
  plan.work = [&](int64_t /*task*/) {
    try {
      const CaseTimer timer(property, given, timeout);
      const Verdict verdict = evaluator(property, given);
      answer["found"] = Json::array();
      for (const Finding& note : verdict.notes) answer["found"].push_back(finding_json(note));
      if (verdict.finding) answer["found"].push_back(finding_json(*verdict.finding));
      if (verdict.mismatch) answer["found"].push_back(finding_json(*verdict.mismatch));
    } catch (const OutOfMemory& error) {
      answer["out_of_memory"] = error.what();
    } catch (const std::exception& error) {
      answer["error"] = error.what();
    }
    return false;
  };
  plan.take_news = [&] { return json_text(std::exchange(answer, Json::object())); };
  plan.receive = [&](std::string_view line) { answer.update(parse_json(line)); };
  plan.keep_going = [] { return true; };
  plan.lose = [&](int64_t /*task*/, int wait_status) {
    answer["found"] = Json::array({finding_json(death_finding(given, wait_status))});
  };
  run_jobs(plan);
  const Field field(answer);
  if (const auto error = field.find("out_of_memory")) throw OutOfMemory("{}", error->text());
  if (const auto error = field.find("error")) throw CannotRun("{}", error->text());
  Verdict verdict;
  for (Finding& found : field.at("found").items<std::vector<Finding>>(read_finding))
    verdict.add(std::move(found));
  return verdict;
}

}  // namespace rankcheck
