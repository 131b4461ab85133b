from e2e.harness.scripted.profiles.anthropic import Anthropic
from e2e.harness.scripted.profiles.azure import Azure
from e2e.harness.scripted.profiles.deepseek import DeepSeek
from e2e.harness.scripted.profiles.gemini import Gemini
from e2e.harness.scripted.profiles.mistral import Mistral
from e2e.harness.scripted.profiles.ollama import Ollama
from e2e.harness.scripted.profiles.openai import OpenAI
from e2e.harness.scripted.profiles.openrouter import OpenRouter
from e2e.harness.scripted.profiles.vllm import VLLM

PROFILES = {
    profile.__name__.lower(): profile
    for profile in (OpenAI, Azure, Anthropic, Gemini, DeepSeek, Mistral, OpenRouter, VLLM, Ollama)
}
