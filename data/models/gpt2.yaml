# OpenAI's GPT-2 (124M). Sizes as in its published config.json.
model_type: gpt2
n_layer: 12
n_embd: 768
n_head: 12
vocab_size: 50257
n_positions: 1024
