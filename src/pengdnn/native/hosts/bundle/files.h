// Opens a bundle's folder.
#pragma once

#include <memory>
#include <string>

#include "hosts/bundle/model.h"

namespace pengdnn::bundle {

// Every file's size is checked, and so are the checksums of all but the largest weights, which
// would delay the first request. `checks_all` reads those too. Throws Refused.
std::unique_ptr<const Model> Open(const std::string& folder, bool checks_all);

}  // namespace pengdnn::bundle
