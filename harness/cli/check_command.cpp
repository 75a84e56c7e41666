#include "harness/cli/judging.h"
#include "harness/interrupt.h"

namespace rankcheck {

void add_check_command(CLI::App& app, Session& session) {
  struct Arguments {
    CaseArguments cases;
    Judging judging;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("check", "Run case files; with none, the built-in corpus");
  arguments->cases.add_to(command);
  arguments->judging.add_to(command);
  command.callback([arguments, &session] {
    const CaseLoader loader = arguments->cases.load(session.registry);
    const CampaignOptions options = arguments->judging.campaign_options(session, loader.cases());
    const InterruptScope interruptible;
    Report report = run_campaign(session.registry, {loader.cases()}, options);
    report.command = "check";
    arguments->judging.finish(session, report);
  });
}

}  // namespace rankcheck
