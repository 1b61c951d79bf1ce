"""GPT-2 under Hugging Face's Trainer, in the forward pass of its second step."""

import torch
import transformers
from inside import serve

model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
tokens = torch.zeros(64, dtype=torch.long)
arguments = transformers.TrainingArguments(
    "out", max_steps=2, report_to=[], save_strategy="no", disable_tqdm=True
)
trainer = transformers.Trainer(
    model, arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 32
)
model.lm_head.register_forward_hook(lambda *_: serve() if trainer.state.global_step else None)
trainer.train()
