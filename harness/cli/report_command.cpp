#include "harness/cli/judging.h"
#include "harness/interrupt.h"
#include "reports/merge.h"

namespace rankcheck {

void add_report_command(CLI::App& app, Session& session) {
  struct Arguments {
    std::vector<std::string> files;
    Judging judging;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("report", "Merge JSON reports, and convert them to other forms");
  command.add_option("files", arguments->files, "Reports, or the parts of a split campaign")
      ->type_name("FILE")
      ->required();
  arguments->judging.add_to(command, Judging::Split::never);
  command.callback([arguments, &session] {
    const CampaignOptions options =
        arguments->judging.campaign_options(session, {.inputs = arguments->files});
    Report report = merge_report_files(arguments->files, options.fail_on);
    const InterruptScope interruptible;
    arguments->judging.finish(session, report);
  });
}

}  // namespace rankcheck
