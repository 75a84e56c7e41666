#pragma once

#include "harness/campaign.h"

namespace rankcheck {

/// The case that an entry starts from. Recorded outputs stay only where they are the finding.
Case first_case(const Entry& entry, Case given);

/// Gives an entry this case and the command that runs it.
void attach_case(Entry& entry, const Case& shown, const CampaignOptions& options);

/// Shrinks the entry's first case, attaches the result, and adds what a report draws.
void shrink_entry(Entry& entry, const Property& property, const Case& first,
                  const CampaignOptions& options);

}  // namespace rankcheck
