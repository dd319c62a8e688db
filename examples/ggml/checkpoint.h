// Reads a Llama as transformers saves it. Nothing here is about mixprec.
#ifndef EXAMPLES_GGML_CHECKPOINT_H_
#define EXAMPLES_GGML_CHECKPOINT_H_

#include <ggml.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

[[noreturn]] inline void Stop(const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::fflush(nullptr);
  std::_Exit(1);
}

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& folder)
      : file_(folder + "/model.safetensors", std::ios::binary) {
    std::error_code missing;
    bytes = std::filesystem::file_size(folder + "/model.safetensors", missing);
    config_ = nlohmann::json::parse(std::ifstream(folder + "/config.json"), nullptr, false);
    if (missing || !config_.is_object())
      Stop("the folder needs a config.json and one model.safetensors");
    std::uint64_t length = 0;
    file_.read(reinterpret_cast<char*>(&length), sizeof(length));
    std::string text(length < bytes ? length : 0, ' ');
    file_.read(text.data(), static_cast<std::streamsize>(text.size()));
    header_ = nlohmann::json::parse(text, nullptr, false);
    if (!header_.is_object()) Stop("model.safetensors has no valid header");
    start_ = file_.tellg();
    if (config_["rope_parameters"].is_object())
      config_.update(nlohmann::json(config_["rope_parameters"]));
    const bool has_more =
        config_["rope_scaling"].is_object() || config_.value("rope_type", "default") != "default" ||
        config_.value("attention_bias", false) || config_.value("mlp_bias", false) ||
        config_.value("hidden_act", "silu") != "silu";
    if (config_["model_type"] != "llama" || has_more)
      Stop("this example runs only a plain Llama, without biases or scaled positions");
  }

  // A size or a factor from config.json.
  template <typename Number>
  Number Get(const char* key) {
    if (!config_[key].is_number() || config_[key] <= 0)
      Stop(std::string("config.json has no ") + key);
    return config_[key].get<Number>();
  }

  [[nodiscard]] bool Has(const std::string& name) const { return header_.contains(name); }

  struct Weight {
    ggml_type type;
    std::int64_t columns;
    std::int64_t rows;
    std::vector<float> values{};
  };

  Weight Read(const std::string& name) {
    if (!Has(name)) Stop("model.safetensors has no " + name);
    const nlohmann::json& entry = header_[name];
    const nlohmann::json& dtype = entry.at("dtype");
    if (dtype != "F32" && dtype != "F16" && dtype != "BF16")
      Stop(name + " is not stored in F32, F16 or BF16");
    const std::vector<std::int64_t> shape = entry.at("shape");
    if (shape.empty() || shape.size() > 2) Stop(name + " is neither a vector nor a matrix");
    Weight weight{dtype == "F32"   ? GGML_TYPE_F32
                  : dtype == "F16" ? GGML_TYPE_F16
                                   : GGML_TYPE_BF16,
                  shape.back(), shape.size() == 2 ? shape[0] : 1};
    const std::int64_t count = weight.columns * weight.rows;
    std::vector<float> stored(static_cast<std::size_t>(count));
    file_.seekg(start_ + entry.at("data_offsets").at(0).get<std::streamoff>());
    if (!file_.read(reinterpret_cast<char*>(stored.data()),
                    static_cast<std::streamsize>(ggml_row_size(weight.type, count))))
      Stop("model.safetensors is truncated");
    weight.values = stored;
    if (weight.type != GGML_TYPE_F32)
      ggml_get_type_traits(weight.type)->to_float(stored.data(), weight.values.data(), count);
    return weight;
  }

  std::uint64_t bytes = 0;

 private:
  std::ifstream file_;
  nlohmann::json config_;
  nlohmann::json header_;
  std::streamoff start_ = 0;
};

#endif  // EXAMPLES_GGML_CHECKPOINT_H_
