# Five messages word for word, 1,800 tokens for what was folded, and at most three recalled excerpts.
session:
  layers:
    hot:
      type: full
      max_messages: 5
      priority: highest
    warm:
      type: summary
      max_tokens: 1800
      update_strategy: on_new_message
    cold:
      type: vector
      retrieval:
        top_k: 3
        relevance_threshold: 0.7
