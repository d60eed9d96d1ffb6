<mujoco model="ant">
  <!-- Three physics steps of 1/60 s make one action. Euler treats joint damping implicitly. -->
  <option timestep="0.016666666666666666" integrator="Euler">
    <flag island="disable"/>
  </option>
  <default>
    <joint armature="1" damping="1"/>
    <!-- Limbs collide with the floor and walls, never with each other. -->
    <geom type="capsule" size="0.08" density="5" conaffinity="0" friction="1 0.5 0.5"
          margin="0.01" solimp="0.8 0.8 0.01" rgba="0.85 0.55 0.1 1"/>
    <!-- At gear 150 random actions throw the ant out of its healthy height within seconds. -->
    <motor gear="30" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1" rgba="0.85 0.87 0.9 1"/>
    <body name="torso" pos="0 0 0.55">
      <freejoint name="root"/>
      <geom name="torso" type="sphere" size="0.25"/>

      <geom name="stub1" fromto="0 0 0 0.2 0.2 0"/>
      <body name="thigh1" pos="0.2 0.2 0">
        <joint name="hip1" axis="0 0 1" range="-30 30"/>
        <geom fromto="0 0 0 0.2 0.2 0"/>
        <body name="shin1" pos="0.2 0.2 0">
          <joint name="ankle1" axis="-1 1 0" range="30 70"/>
          <geom fromto="0 0 0 0.4 0.4 0"/>
        </body>
      </body>

      <geom name="stub2" fromto="0 0 0 -0.2 0.2 0"/>
      <body name="thigh2" pos="-0.2 0.2 0">
        <joint name="hip2" axis="0 0 1" range="-30 30"/>
        <geom fromto="0 0 0 -0.2 0.2 0"/>
        <body name="shin2" pos="-0.2 0.2 0">
          <joint name="ankle2" axis="1 1 0" range="-70 -30"/>
          <geom fromto="0 0 0 -0.4 0.4 0"/>
        </body>
      </body>

      <geom name="stub3" fromto="0 0 0 -0.2 -0.2 0"/>
      <body name="thigh3" pos="-0.2 -0.2 0">
        <joint name="hip3" axis="0 0 1" range="-30 30"/>
        <geom fromto="0 0 0 -0.2 -0.2 0"/>
        <body name="shin3" pos="-0.2 -0.2 0">
          <joint name="ankle3" axis="-1 1 0" range="-70 -30"/>
          <geom fromto="0 0 0 -0.4 -0.4 0"/>
        </body>
      </body>

      <geom name="stub4" fromto="0 0 0 0.2 -0.2 0"/>
      <body name="thigh4" pos="0.2 -0.2 0">
        <joint name="hip4" axis="0 0 1" range="-30 30"/>
        <geom fromto="0 0 0 0.2 -0.2 0"/>
        <body name="shin4" pos="0.2 -0.2 0">
          <joint name="ankle4" axis="1 1 0" range="30 70"/>
          <geom fromto="0 0 0 0.4 -0.4 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="hip1"/>
    <motor joint="ankle1"/>
    <motor joint="hip2"/>
    <motor joint="ankle2"/>
    <motor joint="hip3"/>
    <motor joint="ankle3"/>
    <motor joint="hip4"/>
    <motor joint="ankle4"/>
  </actuator>
  <keyframe>
    <key name="standing" qpos="0 0 0.55  1 0 0 0  0 1  0 -1  0 -1  0 1"/>
  </keyframe>
</mujoco>
