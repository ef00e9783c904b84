#pragma once

#include "model/nn/network.h"

namespace meshwright::exchange {

/// The two have the same modules in the same sizes, whatever their tensors are called and however those are stored.
/// Multi-token prediction layers, dropout, and constants such as a norm's epsilon are not compared.
bool same_network(const Network& a, const Network& b);

}  // namespace meshwright::exchange
