#include "harness/cli/backend_arguments.h"
#include "harness/cli/judging.h"
#include "harness/interrupt.h"

namespace rankcheck {

void add_replay_command(CLI::App& app, Session& session) {
  struct Arguments {
    CaseArguments cases;
    BackendArguments backend;
    Judging judging;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(
      "replay", "Run cases on real NCCL or Gloo, and compare every bit with the simulator");
  arguments->cases.add_to(command);
  arguments->backend.add_to(command)->required();
  arguments->judging.add_to(command);
  command.callback([arguments, &session] {
    const ReplaySettings settings = arguments->backend.begin(session).value();
    const CaseLoader loader = arguments->cases.load(session.registry);
    const CampaignOptions options =
        arguments->judging.campaign_options(session, arguments->backend.files(loader));

    const InterruptScope interruptible;
    Report report = arguments->backend.replay(session, {loader.cases()}, options, settings);
    report.command = "replay";
    arguments->judging.finish(session, report, arguments->backend.replay_again(session, settings));
  });
}

}  // namespace rankcheck
