#include "harness/cli/judging.h"
#include "harness/interrupt.h"
#include "properties/validate.h"
#include "reports/profile_json.h"

namespace rankcheck {

void add_check_command(CLI::App& app, Session& session) {
  struct Arguments {
    CaseArguments cases;
    std::string profile;
    Judging judging;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("check", "Run case files; with none, the built-in corpus");
  arguments->cases.add_to(command);
  command.add_option("--profile", arguments->profile, "Use this one instead of each case's own")
      ->type_name("NAME|FILE");
  arguments->judging.add_to(command);
  command.callback([arguments, &session] {
    CaseLoader loader = arguments->cases.load(session.registry);
    if (!arguments->profile.empty()) {
      loader.set_profile(under_key("--profile", [&] { return load_profile(arguments->profile); }));
    }
    NamedFiles files{loader.files()};
    files.inputs.push_back(arguments->profile);
    const CampaignOptions options = arguments->judging.campaign_options(session, std::move(files));
    const InterruptScope interruptible;
    Report report = run_campaign(session.registry, {loader.cases()}, options);
    report.command = "check";
    arguments->judging.finish(session, report);
  });
}

}  // namespace rankcheck
