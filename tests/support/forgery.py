from tidelog.shared.model.log.commit import seal, unseal


def resealed(entries, forged):
    """The log with other commits at some positions, and every checksum made to fit."""
    checksums = {}
    for entry in entries:
        commit = forged.get(entry.position, entry.commit)
        sealed = unseal(entry.position, seal(commit, checksums.get(commit.writer, "")))
        checksums[commit.writer] = sealed.checksum
        yield sealed
