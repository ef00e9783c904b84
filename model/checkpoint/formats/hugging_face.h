#pragma once

#include "model/checkpoint/write/draft.h"

namespace meshwright {

/// Names files as transformers and PEFT expect. The safetensors format is such a folder's one file.
void lay_out_hugging_face(Draft& draft, const CheckpointContents& contents);

}  // namespace meshwright
