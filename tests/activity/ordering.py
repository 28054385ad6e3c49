"""What the rules alone make of some records, in the order that the journal's pages must give."""

from interlock.core.activity import GROUPS, placed


def branches(records):
    newest_first = [branch for _, branch in sorted(placed(records), key=lambda pair: pair[0], reverse=True)]
    return sorted(newest_first, key=lambda branch: GROUPS.index(branch.group))
