import mandelbrot from "./examples/mandelbrot.kc";
import narrowFloats from "./examples/narrow-floats.kc";
import quantize from "./examples/quantize.kc";
import softmax from "./examples/softmax.kc";

export interface Example {
  title: string;
  text: string;
  kernel: string;
  values: string;
}

export const examples: Example[] = [
  {
    title: "Mandelbrot",
    text: mandelbrot,
    kernel: "",
    values: "pixels=zeros:307200 width=640 zoom=150",
  },
  {
    title: "An image in each narrow float",
    text: narrowFloats,
    kernel: "",
    values: "pixels=zeros:307200 width=640",
  },
  {
    title: "Quantise to 8 bits",
    text: quantize,
    kernel: "quantize<f32,f8e4m3>",
    values: "x=normal:100000 y=zeros:100000 scale=200",
  },
  {
    title: "Softmax, with groups",
    text: softmax,
    kernel: "",
    values: "x=normal:64000 y=zeros:64000 columns=1000",
  },
];
