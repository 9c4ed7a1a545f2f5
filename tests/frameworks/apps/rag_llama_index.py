from llama_index.core import Document, Settings, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.tools import QueryEngineTool

TOPICS = ("returns", "shipping", "tax")


class ByTopic(MockEmbedding):
    def _get_text_embedding(self, text):
        return [float(topic in text) + 0.1 / (place + 1) for place, topic in enumerate(TOPICS)]

    _get_query_embedding = _get_text_embedding

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


Settings.llm, Settings.embed_model = MockLLM(max_tokens=3), ByTopic(embed_dim=3)
index = VectorStoreIndex.from_documents(
    [Document(text=f"All about {topic}.", metadata={"file_name": f"{topic}.md"}) for topic in TOPICS]
)
FILTERED = {"similarity_top_k": 3, "node_postprocessors": [SimilarityPostprocessor(similarity_cutoff=0.9)]}
engine = index.as_query_engine(**FILTERED)


async def text_only(question):
    return str(await engine.aquery(question))


FORMS = {
    "response": engine.query,
    "text": lambda question: str(engine.query(question)),
    "async": text_only,
    "stream": index.as_query_engine(streaming=True, **FILTERED).query,
    "retriever": lambda question: index.as_retriever(similarity_top_k=1).retrieve(question)[0].text,
    "tool": lambda question: QueryEngineTool.from_defaults(engine).call(question).content,
    "chat": lambda question: index.as_chat_engine("context", **FILTERED).chat(question),
    "chat_text": lambda question: str(index.as_chat_engine("condense_plus_context", **FILTERED).chat(question)),
    "reported": lambda question: {"output": "See there.", "retrieved_context": engine.query(question).source_nodes},
    "none": lambda question: "I looked elsewhere.",
}


def run(given):
    return FORMS[given["form"]](given["question"])
