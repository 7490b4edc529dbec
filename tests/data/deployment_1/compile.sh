#!/bin/sh
# Quantizes and compiles each net. Run it in the Caffe environment of Vitis AI 2.0 or earlier.
#
#     ./compile.sh [ARCH_JSON]
set -eu
arch=$(realpath "${1:-$(dirname "$0")/arch.json}")
cd "$(dirname "$0")"
mkdir -p quantized compiled

vai_q_caffe quantize -model Gated_1.calibration.prototxt -weights Gated_1.caffemodel \
    -input_blob data -calib_iter 100 -output_dir quantized/Gated_1
vai_c_caffe --prototxt quantized/Gated_1/deploy.prototxt \
    --caffemodel quantized/Gated_1/deploy.caffemodel \
    --arch "$arch" --output_dir compiled --net_name Gated_1

vai_q_caffe quantize -model Gated_2.calibration.prototxt -weights Gated_2.caffemodel \
    -input_blob data -calib_iter 100 -output_dir quantized/Gated_2
vai_c_caffe --prototxt quantized/Gated_2/deploy.prototxt \
    --caffemodel quantized/Gated_2/deploy.caffemodel \
    --arch "$arch" --output_dir compiled --net_name Gated_2
