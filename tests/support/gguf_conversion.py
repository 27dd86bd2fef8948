"""Converts SmolVLM2 to GGUF, because conda-forge's llama.cpp package has no converter."""

import json

from safetensors.numpy import load_file
lazy import gguf

IMAGE_SIZE_PX = 256
"""Half of the trained size: enough to see a colour, and fast on that package's build, which has no AVX."""
CHAT_TEMPLATE = (
    "<|im_start|>{% for message in messages %}{{ message.role | capitalize }}: {{ message.content }}"
    "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)


def convert_smolvlm(model_directory, model_path, projector_path):
    config = json.loads((model_directory / "config.json").read_bytes())
    tokenizer = json.loads((model_directory / "tokenizer.json").read_bytes())
    tensors = load_file(model_directory / "model.safetensors")
    vision_tensors = {name: tensors.pop(name) for name in list(tensors) if "vision" in name or "connector" in name}
    _write_language_model(model_path, config["text_config"], tokenizer, tensors)
    _write_projector(projector_path, config, vision_tensors)


def _write_language_model(path, config, tokenizer, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, tokenizer)
    for name, tensor in tensors.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp interleaves each head's rotary halves.
            halves = tensor.reshape(-1, 2, config["head_dim"] // 2, tensor.shape[1])
            tensors[name] = halves.swapaxes(1, 2).reshape(tensor.shape)
    renamed = {name.replace("text_model.", ""): tensor for name, tensor in tensors.items()}
    _write_tensors(writer, gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]), renamed)


def _add_tokenizer(writer, tokenizer):
    added_ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    token_ids = tokenizer["model"]["vocab"] | added_ids
    tokens = sorted(token_ids, key=token_ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in added_ids else "NORMAL"] for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(token_ids["<|im_start|>"])
    writer.add_eos_token_id(token_ids["<end_of_utterance>"])
    writer.add_chat_template(CHAT_TEMPLATE)


def _write_projector(path, config, tensors):
    vision_config = config["vision_config"]
    feed_forward_sizes = [len(tensor) for name, tensor in tensors.items() if name.endswith("fc1.bias")]
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_image_size(IMAGE_SIZE_PX)
    writer.add_vision_patch_size(vision_config["patch_size"])
    writer.add_vision_embedding_length(vision_config["hidden_size"])
    writer.add_vision_feed_forward_length(feed_forward_sizes[0])
    writer.add_vision_block_count(len(feed_forward_sizes))
    writer.add_vision_head_count(vision_config["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    positions_name = "model.vision_model.embeddings.position_embedding.weight"
    grid_size, stride = IMAGE_SIZE_PX // vision_config["patch_size"], vision_config["image_size"] // IMAGE_SIZE_PX
    position_grid = tensors[positions_name].reshape(grid_size, stride, grid_size, stride, -1)
    tensors[positions_name] = position_grid[:, 0, :, 0].reshape(grid_size**2, -1)
    _write_tensors(writer, gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, len(feed_forward_sizes)), tensors)


def _write_tensors(writer, name_map, tensors):
    for name, tensor in tensors.items():
        writer.add_tensor(name_map.get_name(name, try_suffixes=(".weight", ".bias")), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
