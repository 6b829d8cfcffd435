/** The bundler turns such a file into its text. */
declare module "*.yaml" {
  const text: string;
  export default text;
}
