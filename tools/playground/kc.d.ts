// The bundler inlines each example as a string.
declare module "*.kc" {
  const text: string;
  export default text;
}
