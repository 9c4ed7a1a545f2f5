from typing import TypedDict

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.graph import START, StateGraph

TOPICS = ("returns", "shipping", "tax")


class ByTopic(Embeddings):
    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return [float(topic in text) + 0.1 / (place + 1) for place, topic in enumerate(TOPICS)]


store = InMemoryVectorStore.from_documents(
    [Document(f"All about {topic}.", metadata={"source": f"{topic}.md"}) for topic in TOPICS], ByTopic()
)
retriever, wide = (store.as_retriever(search_kwargs={"k": k}) for k in (1, 3))


class Reranker(BaseRetriever):
    def _get_relevant_documents(self, query):
        return wide.invoke(query)[:1]


class State(TypedDict):
    question: str
    context: list
    answer: str


def first(documents):
    return documents[0].page_content


steps = [
    ("retrieve", lambda state: {"context": wide.invoke(state["question"])}),
    ("grade", lambda state: {"context": state["context"][:1]}),
    ("generate", lambda state: {"answer": first(state["context"])}),
]
graph = StateGraph(State).add_sequence(steps).add_edge(START, "retrieve").compile()
chain = {"context": retriever, "question": RunnablePassthrough()} | RunnableLambda(lambda it: first(it["context"]))

FORMS = {
    "chain": chain.invoke,
    "async": chain.ainvoke,
    "stream": chain.stream,
    "store": lambda question: first(store.similarity_search(question, k=1)),
    "scores": lambda question: store.similarity_search_with_score(question, k=1)[0][0].page_content,
    "reranker": lambda question: first(Reranker().invoke(question)),
    "tool": lambda question: create_retriever_tool(retriever, "search", "Search.").invoke({"query": question}),
    "graph": lambda question: graph.invoke({"question": question}),
    "result": lambda question: {"answer": "See there.", "context": wide.invoke(question)[:1]},
    "reported": lambda question: {"output": "See there.", "retrieved_context": wide.invoke(question)[:1]},
    "none": lambda question: "I looked elsewhere.",
}


def run(given):
    return FORMS[given["form"]](given["question"])
