#pragma once

#include "checkpoint/hub/hub_api.h"
#include "checkpoint/hub/repo_cache.h"

namespace octavo {

// Puts the file's verified bytes at `cache.blob_path(file.etag)`, unless they are there already.
// It waits for another process that is doing the same, and resumes what an earlier one left.
void download_blob(HubApi& api, const RepoCache& cache, const RemoteFile& file);

}  // namespace octavo
