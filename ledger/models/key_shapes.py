"""What keys look like, as parts of regular expressions. Each user says what may stand around a key."""

VENDORS_KEY = r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}|AIza[\w-]{35}"
"""Of Anthropic, OpenAI, OpenRouter or Google. Each begins with `sk-` or `AIza`."""
OTHER_KEY = (
    r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{50,}|hf_[A-Za-z]{34}\b"
    r"|gsk_[A-Za-z0-9]{48,}|xai-[A-Za-z0-9]{60,}"
)
"""Of GitHub, Hugging Face, Groq or xAI."""
PEM_START = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
SIGNING_KEY_START = r"PRIVATE\+KEY\+"
"""Of a key that signs checkpoints."""
