FROM python:3.11-slim AS build

# PyTorch's CPU wheels by default. For a GPU worker, leave it empty: PyPI's wheels carry CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/venv && pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "torch>=2.9" "torchvision>=0.24"
COPY . /src
RUN pip install "/src[cameras,heic,onnx,parquet]"

FROM python:3.11-slim

RUN useradd --create-home --uid 10001 owlstream && install -d -o owlstream -m 700 /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH OWLSTREAM_DATA_DIR=/data HF_HOME=/data/huggingface OWLSTREAM_HOST=0.0.0.0
USER owlstream
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["owlstream"]
CMD ["serve"]
