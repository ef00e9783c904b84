#include "model/frameworks/torchtitan/recipe_keys.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/torchtitan/own_sizes.h"

namespace meshwright::exchange::torchtitan {
namespace {

struct Token {
  enum class Kind : std::uint8_t { kName, kNumber, kText, kSign };

  Kind kind = Kind::kSign;
  std::string text;
  int line = 0;
  bool starts_line = false, indented = false;
};

bool in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

std::size_t number_end(std::string_view text, std::size_t at) {
  for (; at < text.size(); ++at) {
    const bool exponent = (text[at] == '-' || text[at] == '+') && text[at - 1] == 'e';
    if (!in_word(text[at]) && text[at] != '.' && !exponent) break;
  }
  return at;
}

std::vector<Token> tokens_of(std::string_view text, const Source& source) {
  std::vector<Token> tokens;
  int line = 1, last_line = 0;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    const char letter = text[at];
    Token token{.line = line, .starts_line = line != last_line, .indented = at > 0 && text[at - 1] != '\n'};
    end = at + 1;
    if (letter == '#') {
      end = std::min(text.find('\n', at), text.size());
      continue;
    }
    if (letter == '"' || letter == '\'') {
      const std::string quote(text.substr(at, 3) == std::string(3, letter) ? 3 : 1, letter);
      for (end = at + quote.size(); !text.substr(end).starts_with(quote); end += text[end] == '\\' ? 2 : 1) {
        if (end + 1 >= text.size()) throw InputError("{}:{}: a {} is never closed", source.name, line, letter);
      }
      token.kind = Token::Kind::kText;
      token.text = text.substr(at + quote.size(), end - at - quote.size());
      end += quote.size();
    } else if (in_word(letter)) {
      const bool number = std::isdigit(static_cast<unsigned char>(letter)) != 0;
      end = number ? number_end(text, at) : std::find_if_not(text.begin() + at, text.end(), in_word) - text.begin();
      token.kind = number ? Token::Kind::kNumber : Token::Kind::kName;
    } else if (text.substr(at, 2) == "==") {
      ++end;
    }
    if (token.kind != Token::Kind::kText) token.text = text.substr(at, end - at);
    line += static_cast<int>(std::ranges::count(text.substr(at, end - at), '\n'));
    if (std::isspace(static_cast<unsigned char>(letter)) != 0) continue;
    last_line = line;
    tokens.push_back(std::move(token));
  }
  return tokens;
}

/// The keys of the TOML file, and those that only recipes have, by the word that sets them.
std::string key_of(const std::string& word) {
  static const std::map<std::string, std::string> kRenamed = {
      {"max_context_length", "training.seq_len"},
      {"pipeline_parallel_module_fqns_per_model_part", "parallelism.module_fqns_per_model_part"},
      {"num_pp_microbatches", "parallelism.num_pp_microbatches"},
      {"moe_comm_backend", "parallelism.expert_parallel_comm_backend"},
      {"moe_force_load_balance", "debug.moe_force_load_balance"},
      {"components", "compile.components"},
      {"num_chunks", "loss.num_chunks"},
      {"num_mtp_layers", "model.num_mtp_layers"}};
  static const std::set<std::string> kTraining = {"local_batch_size",
                                                  "global_batch_size",
                                                  "seq_len",
                                                  "max_norm",
                                                  "steps",
                                                  "enable_cpu_offload",
                                                  "disable_cuda_graphs",
                                                  "mixed_precision_param",
                                                  "mixed_precision_reduce",
                                                  "num_tokens_per_microbatch_per_dp_rank",
                                                  "num_tokens_per_train_step"};
  static const std::set<std::string> kOptimizer = {"lr",           "betas",          "eps",
                                                   "weight_decay", "implementation", "moment_dtype"};
  if (kRenamed.contains(word)) return kRenamed.at(word);
  if (kTraining.contains(word)) return "training." + word;
  if (kOptimizer.contains(word)) return "optimizer." + word;
  const bool parallel =
      word.find("_parallel") != std::string::npos || word.starts_with("fsdp_") || word == "module_fqns_per_model_part";
  return parallel ? "parallelism." + word : "";
}

bool is_size(std::string_view word) { return std::ranges::count(kLayerSizes, word) > 0; }

/// Classes whose mention settles a key.
struct Mention {
  std::string_view name, key, value;
};
constexpr Mention kMentions[] = {
    {"FullAC", "activation_checkpoint.mode", "full"},
    {"FullActivationRematConfig", "activation_checkpoint.mode", "full"},
    {"SelectiveAC", "activation_checkpoint.mode", "selective"},
    {"MemoryBudgetAC", "activation_checkpoint.mode", "memory_budget"},
    {"DefaultActivationRematConfig", "activation_checkpoint.mode", "regions"},
    {"ChunkedLossWrapper", "loss.kind", "chunked"},
    {"Float8LinearConverter", "model.precision", "fp8"},
    {"MXFP8LinearConverter", "model.precision", "mxfp8"},
    {"NVFP4LinearConverter", "model.precision", "nvfp4"},
    {"DeepEPTokenDispatcher", "parallelism.expert_parallel_comm_backend", "deepep"},
    {"HybridEPTokenDispatcher", "parallelism.expert_parallel_comm_backend", "hybridep"},
    {"AsyncTensorParallelTransform", "parallelism.enable_async_tensor_parallel", "true"},
    {"UlyssesFlexInnerAttention", "parallelism.context_parallel_rotate_method", "ulysses"},
    {"UlyssesMLAAttention", "parallelism.context_parallel_rotate_method", "ulysses"},
    {"UlyssesVarlenInnerAttention", "parallelism.context_parallel_rotate_method", "ulysses"},
    {"RoundRobinTokenChoiceTopKRouter", "debug.moe_force_load_balance", "true"},
    {"LoRAConverter", "model.lora", "true"},
    {"LoRATransform", "model.lora", "true"}};

class RecipeReader {
 public:
  RecipeReader(std::string_view text, const Source& source)
      : tokens_(tokens_of(text, source)), source_(source), keys_(source) {
    for (std::size_t at = 0; at + 1 < tokens_.size(); ++at) {
      if (!tokens_[at].indented && tokens_[at].text == "def") functions_[tokens_[at + 1].text] = at + 2;
      if (tokens_[at].text == "models" && is(at + 1, ".") && at + 2 < tokens_.size() &&
          tokens_[at + 2].text != "common" && family_.empty())
        family_ = tokens_[at + 2].text;
    }
  }

  Settings read(std::string function) {
    std::vector<std::string> recipes;
    for (const auto& [name, start] : functions_) {
      std::size_t at = start;
      while (at < tokens_.size() && !is(at, ">")) ++at;
      if (at + 1 < end_of(start) && tokens_[at + 1].text == "Trainer" && !name.starts_with('_'))
        recipes.push_back(name);
    }
    if (function.empty() && (recipes.size() == 1 || functions_.size() == 1))
      function = recipes.empty() ? functions_.begin()->first : recipes.front();
    if (!functions_.contains(function)) {
      throw InputError("{}: put the name of a recipe after the file's: {}", source_.name,
                       recipes.empty() ? "it has none that returns a Trainer.Config" : join(recipes, ", "));
    }
    for (const std::string_view known : {"llama3", "qwen3", "deepseek_v3"}) {
      if (family_.empty() && function.starts_with(known)) family_ = known;
    }
    set("model.name", family_, 0);
    for (const auto& [key, value] :
         {std::pair{"activation_checkpoint.selective_ac_option", "op"}, {"training.disable_cuda_graphs", "false"}})
      set(key, value, 0);
    walk(function);
    return std::move(keys_);
  }

 private:
  bool is(std::size_t at, std::string_view sign) const {
    return at < tokens_.size() && tokens_[at].kind == Token::Kind::kSign && tokens_[at].text == sign;
  }
  std::size_t end_of(std::size_t at) const {
    while (at < tokens_.size() && (tokens_[at].indented || is(at, ")"))) ++at;
    return at;
  }
  void set(const std::string& key, const Value& value, int line) {
    keys_.add(key, value, fmt::format("{} = {}", key, to_json(value)), line);
  }

  std::optional<Value> atom(std::size_t& at, int depth) const {
    if (at >= tokens_.size() || depth > limits::kNesting) return std::nullopt;
    const Token& token = tokens_[at++];
    if (token.kind == Token::Kind::kText) return token.text;
    if (token.kind == Token::Kind::kNumber) {
      std::string digits = token.text;
      std::erase(digits, '_');
      if (const std::optional<std::int64_t> whole = parse_integer(digits)) return *whole;
      return parse_number(digits) ? std::optional<Value>(*parse_number(digits)) : std::nullopt;
    }
    if (token.text == "-") {
      const std::optional<Value> size = atom(at, depth + 1);
      return size && size->type() == Value::Type::kInteger ? std::optional<Value>(-size->integer()) : std::nullopt;
    }
    if (token.text == "[" || token.text == "(") {
      Value list = Value::list();
      for (; !is(at, "]") && !is(at, ")"); at += is(at, ",") ? 1 : 0) {
        const std::optional<Value> item = product(at, depth + 1);
        if (!item) return std::nullopt;
        list.push(*item);
      }
      return ++at, token.text == "(" && list.size() == 1 ? list.items().front() : list;
    }
    if (token.text == "float" && is(at, "(")) return at += 3, HUGE_VAL;
    if (token.text == "True" || token.text == "False") return token.text == "True";
    std::string name = token.text;
    for (; is(at, ".") && at + 1 < tokens_.size(); at += 2) name = tokens_[at + 1].text;
    return variables_.contains(name) ? std::optional(variables_.at(name)) : std::nullopt;
  }

  std::optional<Value> product(std::size_t& at, int depth) const {
    std::optional<Value> value = atom(at, depth);
    while (value && is(at, "*")) {
      const std::optional<Value> factor = atom(++at, depth);
      if (!factor || factor->type() != Value::Type::kInteger || value->type() != Value::Type::kInteger ||
          std::abs(value->number() * factor->number()) > 1e18)
        return std::nullopt;
      value = value->integer() * factor->integer();
    }
    const bool ends = at >= tokens_.size() || tokens_[at].starts_line || is(at, ",") || is(at, ")") || is(at, "]");
    return ends ? value : std::nullopt;
  }

  /// `owner` is the call that the word is an argument of, or the object that it is an attribute of.
  void assign(const Token& word, const std::string& owner, std::size_t at) {
    const bool none = at < tokens_.size() && tokens_[at].text == "None";
    if (none && word.text.starts_with("activation_")) return set("activation_checkpoint.mode", "none", word.line);
    const std::optional<Value> value = product(at, 0);
    if (value) variables_[word.text] = *value;
    const bool compiles = word.text == "enable" && lower(owner).starts_with("compile");
    const bool sizes = (owner.starts_with("_build_") && owner.ends_with("_layers") && is_size(word.text)) ||
                       word.text == "vocab_size" || word.text == "enable_weight_tying" || word.text == "theta";
    const std::string key = compiles ? "compile.enable" : sizes ? "model." + word.text : key_of(word.text);
    if (key.empty() || none || owner == "Validator" || owner == "validator" || word.text.ends_with("load_balancer"))
      return;
    if (value || !keys_.mentions(key)) set(key, value.value_or("an expression, which is not run"), word.line);
  }

  void mention(std::size_t at) {
    const Token& token = tokens_[at];
    for (const Mention& known : kMentions) {
      if (known.name == token.text) set(std::string(known.key), known.value, token.line);
    }
    if ((token.text == "model_registry" || token.text == "build_model_config") && is(at + 1, "(") &&
        at + 2 < tokens_.size()) {
      set("model.flavor", tokens_[at + 2].text, token.line);
      if (token.text == "build_model_config") set("loss.compiled", true, token.line);
    }
    if (token.text == "remove" && at + 2 < tokens_.size() && tokens_[at + 2].text == "loss")
      set("loss.compiled", false, token.line);
    if (token.text == "layers" && is(at + 1, "[") && is(at + 2, ":") && is(at + 4, "]"))
      set("model.layers", tokens_[at + 3].text, token.line);
  }

  void walk(const std::string& function) {
    if (!walked_.insert(function).second) return;
    if (std::ssize(walked_) > limits::kNesting)
      throw InputError("{}: its recipe calls too many functions", source_.name);
    std::vector<std::string> calls;
    std::size_t at = functions_.at(function);
    const std::size_t end = end_of(at);
    for (; at < end; ++at) {
      const Token& token = tokens_[at];
      if (is(at, "("))
        calls.push_back(tokens_[at - (tokens_[at - 1].text == "Config" && is(at - 2, ".") ? 3 : 1)].text);
      if (is(at, ")") && !calls.empty()) calls.pop_back();
      if (token.kind != Token::Kind::kName) continue;
      const bool member = is(at - 1, ".");
      if (!member && !is(at + 1, "=") && functions_.contains(token.text)) walk(token.text);
      if (is(at + 1, "=")) assign(token, member ? tokens_[at - 2].text : calls.empty() ? "" : calls.back(), at + 2);
      mention(at);
    }
  }

  std::vector<Token> tokens_;
  const Source& source_;
  Settings keys_;
  std::map<std::string, std::size_t> functions_;  // where each one's arguments begin
  std::map<std::string, Value> variables_;
  std::set<std::string> walked_;
  std::string family_;
};

}  // namespace

bool is_recipe(std::string_view text) {
  return text.starts_with("def ") || text.find("\ndef ") != std::string_view::npos;
}

Settings read_recipe(std::string_view text, const Source& source, std::string_view function) {
  return RecipeReader(text, source).read(std::string(function));
}

}  // namespace meshwright::exchange::torchtitan
