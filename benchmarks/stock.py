"""What anyone would write first: np.fft, a dense mel matrix, resample_poly and a float32 ONNX export.

python benchmarks/stock.py GRAPH MEL.npy FILE           classify a file
python benchmarks/stock.py GRAPH MEL.npy DEVICE PORT    capture, classify and publish
"""

import json
import queue
import sys
import time

import numpy as np
import onnxruntime
import scipy.signal


class Stock:
    def __init__(self, graph, mel, hop=2048, centred=False):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(graph, options)
        self.input = self.session.get_inputs()[0].name
        self.mel, self.hop, self.n_fft, self.centred = mel, hop, 2 * (mel.shape[1] - 1), centred
        self.taper = scipy.signal.get_window("hamming", self.n_fft).astype(np.float32)

    def __call__(self, samples, rate):
        if rate != 16_000:
            samples = scipy.signal.resample_poly(samples, 16_000, rate)
        if self.centred:
            samples = np.pad(samples, self.n_fft // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(samples, self.n_fft)[:: self.hop]
        spectrum = np.abs(np.fft.rfft(frames * self.taper))
        log_mel = np.clip(20 * np.log10(np.maximum(self.mel @ spectrum.T, 1e-5)), -50, 80).astype(np.float32)
        logits = self.session.run(None, {self.input: log_mel[None, None]})[0][0]
        weights = np.exp(logits - logits.max())
        return weights / weights.sum()


def classify_file(stock, path):
    import soundfile

    with soundfile.SoundFile(path) as file:
        while len(block := file.read(3 * file.samplerate, "float32")) == 3 * file.samplerate:
            print(json.dumps(stock(block, file.samplerate).tolist()))


def capture(stock, device, port):
    import paho.mqtt.client as paho
    import sounddevice

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", int(port))
    client.loop_start()
    blocks, heard = queue.Queue(), []
    with sounddevice.InputStream(
        48_000, device=device, channels=1, callback=lambda data, *_: blocks.put(data[:, 0].copy())
    ):
        count = 0
        while True:
            heard.append(blocks.get())
            count += len(heard[-1])
            if count >= 144_000:
                samples, started = np.concatenate(heard), time.perf_counter()
                probabilities = stock(samples[:144_000], 48_000).tolist()
                payload = {"probabilities": probabilities, "latency_ms": 1000 * (time.perf_counter() - started)}
                client.publish("stock/window", json.dumps(payload), qos=1)
                heard, count = [samples[144_000:]], count - 144_000


if __name__ == "__main__":
    (classify_file if len(sys.argv) == 4 else capture)(Stock(sys.argv[1], np.load(sys.argv[2])), *sys.argv[3:])
